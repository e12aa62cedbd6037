# apt_key and apt_repository.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  vars: {two: A28523C0D558F6130B01BCD87F672352AB9829EC}
  tasks:
    - apt: {name: gnupg}
    - copy: {src: "{{ item }}", dest: /srv/}
      loop: [one.asc, two.asc]
    - shell: |
        rm /etc/apt/trusted.gpg.d/*; cp -r /srv/debs /srv/more
        systemd-run --quiet python3 -m http.server --bind 127.0.0.1 --directory /srv 8000
        timeout 30 sh -c "until ss -Hltn 'sport = 8000' | grep -q .; do sleep 0.05; done"
        printf '# Kept\n\n#deb http://127.0.0.1/off stable main\ndeb   http://127.0.0.1/on  stable main # why\n' >/etc/apt/sources.list.d/own.list
    - {apt_key: {url: "http://127.0.0.1:8000/one.asc"}, check_mode: true, register: key_checked}
    - {apt_key: {url: "http://127.0.0.1:8000/one.asc"}, register: key_url, loop: [1, 2]}
    - {apt_key: {data: "{{ lookup('file', 'two.asc') }}", id: "0x{{ two[-8:] | lower }}"}, register: key_data, loop: [1, 2]}
    - {apt_key: {id: "{{ two }}", state: absent}, register: key_removed, loop: [1, 2]}
    - {apt_key: {file: /srv/two.asc, keyring: /etc/apt/trusted.gpg.d/two.gpg}, register: key_ring, loop: [1, 2]}
    - {apt_key: {id: "{{ two }}", url: "http://127.0.0.1:1/"}, register: key_known}
    - {apt_key: {file: /srv/two.asc, keyring: /srv/gone.gpg, state: "{{ item }}"}, register: key_ring_removed, loop: [present, absent]}
    - {apt_key: {id: nonsense}, register: key_bad_id}
    - {apt_key: {data: nonsense}, register: key_bad_data}
    - {shell: "apt-key adv --list-keys --with-colons 2>/dev/null | grep ^fpr | sort", register: trusted}

    - module_defaults: {apt_repository: {update_cache: false}}
      block:
        - {apt_repository: {repo: "deb http://127.0.0.1:8000/a-b/c.d stable main"}, check_mode: true, register: checked}
        - {apt_repository: {repo: "deb http://127.0.0.1:8000/a-b/c.d stable main"}, register: added, loop: [1, 2]}
        - {apt_repository: {repo: "deb-src [arch=amd64  trusted=yes] https://u:p@localhost/x/ ./ # note", mode: "0600"}, register: options}
        - {apt_repository: {repo: "deb http://127.0.0.1/on stable main"}, register: spaced}
        - {apt_repository: {repo: "deb http://127.0.0.1/off stable main", filename: other}, register: enabled}
        - {apt_repository: {repo: "deb http://127.0.0.1/new stable main", filename: own}, register: appended}
        - {copy: {src: /etc/apt/sources.list.d, dest: /srv/midway, remote_src: true}}
        - {apt_repository: {repo: "{{ item }}", state: absent}, register: removed, loop: "{{ gone }}"}
        - {apt_repository: {repo: "nonsense here"}, register: invalid}
      vars:
        gone:
          - deb http://127.0.0.1:8000/a-b/c.d stable main
          - deb-src [arch=amd64  trusted=yes] https://u:p@localhost/x/ ./
          - deb http://127.0.0.1/on stable main
          - deb http://127.0.0.1/off stable main
          - deb http://127.0.0.1/new stable main
          - deb http://127.0.0.1/never stable main
    - command: mv /etc/apt/sources.list.d/own.list /srv/midway/left.list
    - {apt_repository: {repo: "deb [trusted=yes] http://127.0.0.1:8000/more ./", filename: more, update_cache_retries: 1}, register: refreshed}
    - {shell: "apt-cache policy hello | grep -c 8000/more", register: offered}
    - {apt_repository: {repo: "deb http://127.0.0.1:8000/none stable main", update_cache_retries: 1}, register: broken}
