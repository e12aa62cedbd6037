# Owners, set-id bits, ACLs and mounted files, as root and as an ordinary user.
- hosts: fleet
  gather_facts: false
  tasks:
    - shell: |
        mkdir -p shared tree/sub outside home
        for name in kept acl setuid edited mounted backing tree/sub/file outside/far; do echo old > $name; done
        chown daemon:bin kept edited; chmod 640 kept edited; chmod 4755 setuid
        setfacl -m u:bin:rw acl
        chgrp bin shared; chmod 2775 shared
        ln -s ../outside tree/away
        chown plain: home
        mount --bind backing mounted
      args: {chdir: /srv}
    - {copy: {content: "new\n", dest: "/srv/{{ item }}"}, loop: [kept, acl, setuid, shared/new], register: replaced}
    - {command: getfacl -p /srv/acl, register: acl}
    - {copy: {content: "new\n", dest: /srv/given, owner: daemon, group: "4242", mode: "6750"}, register: given}
    - {copy: {src: /srv/given, remote_src: true, dest: /srv/p/q/, owner: daemon, directory_mode: "0750"}, register: parents}
    - {lineinfile: {path: /srv/edited, line: new, group: daemon}, register: edited}
    - {file: {path: /srv/given, owner: bin, mode: "6750"}, register: keeps_set_id}
    - {file: {path: /srv/setuid, owner: bin}, register: loses_set_id}
    - {file: {path: /srv/a/b, state: directory, owner: daemon, group: bin}, register: folders}
    - {file: {path: /srv/tree, recurse: true, owner: bin, follow: false}, register: recursed}
    - {file: {path: /srv/link, src: outside/far, state: link, owner: daemon, follow: false}, register: own_owner}
    - {stat: {path: "/srv/{{ item }}"}, loop: [given, shared, link], register: described}
    - {lineinfile: {path: /srv/mounted, line: safe}, register: refused, ignore_errors: true}
    - {lineinfile: {path: /srv/mounted, line: unsafe, unsafe_writes: true}, register: in_place}
    - command: umount /srv/mounted
    - become: true
      become_user: plain
      ignore_errors: true
      block:
        - {copy: {content: "mine\n", dest: /srv/home/mine}, register: own_file}
        - {copy: {content: "mine\n", dest: /srv/forbidden}, register: not_writable}
        - {slurp: {src: /srv/kept}, register: not_readable}
        - {file: {path: /srv/home/mine, owner: root}, register: cannot_give_away}
