# Home folders and SSH keys.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - shell: |
        mkdir -p /srv/homes /srv/skeleton/folder
        echo text >/srv/skeleton/folder/file && chmod 640 /srv/skeleton/folder/file
        ln -s folder/file /srv/skeleton/link
    - {user: {name: a, home: /srv/homes/a, skeleton: /srv/skeleton, umask: "027"}, register: added}
    - {user: {name: a, home: /srv/homes/moved, move_home: true}, register: moved}
    - {user: {name: a, home: /srv/homes/new/a, skeleton: /srv/skeleton}, check_mode: true, register: dry_run}
    - {user: {name: a, home: /srv/homes/new/a, skeleton: /srv/skeleton}, register: made_anew}
    - {user: {name: b, home: /srv/homes/deep/er/b, skeleton: /srv/skeleton}, register: deep}
    - {user: {name: c, home: /srv/homes/c, create_home: false}, register: homeless}
    - {user: {name: c, create_home: false, generate_ssh_key: true}, register: nowhere_for_a_key}
    - {user: {name: c, skeleton: /srv/skeleton}, register: home_restored}

    - {user: {name: d, generate_ssh_key: true, ssh_key_type: ed25519}, register: key}
    - {user: {name: d, generate_ssh_key: true, ssh_key_type: ed25519}, register: key_again}
    - {user: {name: d, generate_ssh_key: true, ssh_key_type: ed25519, force: true}, register: key_replaced}
    - {user: {name: d, generate_ssh_key: true}, check_mode: true, register: key_dry_run}
    - {user: {name: d, generate_ssh_key: true, ssh_key_type: nonesuch}, register: bad_type}
    - user:
        name: d
        generate_ssh_key: true
        ssh_key_bits: 1024
        ssh_key_file: .ssh/guarded
        ssh_key_comment: a comment
        ssh_key_passphrase: open sesame
      register: with_passphrase
    - shell: |
        cd /home/d && stat -c '%n %a %U %G' .ssh .ssh/*
        for passphrase in wrong 'open sesame'; do ssh-keygen -y -P "$passphrase" -f .ssh/guarded >/dev/null 2>&1; echo $?; done
      register: key_files
    - set_fact:
        is_kept: "{{ key.ssh_public_key == key_again.ssh_public_key }}"
        is_replaced: "{{ key.ssh_public_key != key_replaced.ssh_public_key }}"
