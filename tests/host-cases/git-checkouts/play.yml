# Checkouts of repositories on the host itself. Fixed dates give fixed commit ids.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  environment:
    GIT_AUTHOR_DATE: 2020-01-01T00:00:00Z
    GIT_COMMITTER_DATE: 2020-01-01T00:00:00Z
  vars: {repo: "file:///root/app"}
  tasks:
    - apt: {name: git}
    - shell: |
        git config --global user.name test; git config --global user.email root@localhost
        git config --global protocol.file.allow always
        commit() { echo $1 >file; git add .; git commit -qm $1; }
        git init -qb main /root/lib; cd /root/lib; commit lib
        git init -qb main /root/outer; cd /root/outer; git submodule -q add /root/lib lib; commit outer
        git init -qb main /root/app; cd /root/app
        commit one; git tag light; commit two; git tag -am v2 v2; git switch -qc side; commit side; git switch -q main; commit three
        git clone -q --bare /root/app /root/mirror
        git rev-parse light
      register: first
    - {git: {repo: "{{ repo }}", dest: /srv/a}, check_mode: true, register: checked}
    - {git: {repo: "{{ repo }}", dest: /srv/a}, register: cloned, loop: [1, 2]}
    - git: {repo: "{{ repo }}", dest: /srv/a, version: "{{ item }}"}
      loop: [side, side, v2, v2, light, "{{ first.stdout }}", main, "{{ first.stdout[:8] }}", HEAD]
      register: moved
    - {git: {repo: "{{ repo }}", dest: /srv/a, version: nonesuch}, register: no_version}
    - {git: {repo: "{{ repo }}", dest: /srv/shallow, depth: 1, version: "{{ item }}"}, loop: [main, main, v2, side], register: shallow}
    - {git: {repo: "{{ repo }}", dest: /srv/pinned, depth: 1, version: "{{ first.stdout }}"}, register: pinned}
    - {git: {repo: "{{ repo }}", dest: /srv/single, single_branch: true, version: side, remote: up, umask: "077"}, register: single}
    - {git: {repo: "{{ repo }}", dest: /srv/bare, bare: true}, register: bare, loop: [1, 2]}
    - shell: cd /root/app; echo four >file; git commit -qam four
    - {git: {repo: "{{ repo }}", dest: /srv/a, update: false}, register: not_updated}
    - {git: {repo: "{{ repo }}", dest: /srv/a}, check_mode: true, register: would_update}
    - shell: echo edit >/srv/a/file; echo new >/srv/a/untracked
    - {git: {repo: "{{ repo }}", dest: /srv/a}, register: modified}
    - {git: {repo: "{{ repo }}", dest: /srv/a, force: true}, register: forced}
    - shell: echo edit >/srv/a/file
    - {git: {repo: "{{ repo }}", dest: /srv/a, force: true}, register: forced_same}
    - shell: cd /srv/a; echo local >file; git commit -qam local
    - {git: {repo: "{{ repo }}", dest: /srv/a, version: main}, register: local_commit}
    - {git: {repo: "{{ repo }}", dest: /srv/a, version: main, force: true}, register: local_commit_forced}
    - {git: {repo: "{{ repo }}", dest: /srv/bare, bare: true}, register: bare_updated}
    - {git: {repo: /root/mirror, dest: /srv/a, version: v2}, register: other_url}
    - {git: {repo: "{{ repo }}", dest: /srv/none, clone: false, update: false}, register: only_asked}
    - {git: {repo: /root/nonesuch, dest: /srv/none}, register: no_repository}
    - {git: {repo: /root/outer, dest: /srv/outer}, register: nested, loop: [1, 2]}
    - {git: {repo: /root/outer, dest: /srv/flat, recursive: false}, register: flat}
    - shell: |
        for name in a shallow pinned single bare outer flat; do
          cd /srv/$name; echo $name $(git rev-parse --abbrev-ref HEAD) $(git log --format=%s) $(git remote) $(cat file lib/file) $(stat -c %a .)
        done 2>/dev/null
      register: left
