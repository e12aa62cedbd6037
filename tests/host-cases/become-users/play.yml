# Each way of logging in and becoming another user, and who then owns what is written.
- hosts: fleet
  gather_facts: false
  tasks:
    - file: {path: /srv/drop, state: directory, mode: "1777"}
    - {command: id -un, register: as_root}

    - remote_user: admin
      block:
        - {command: id -un, register: as_admin}
        - {command: id -un, become: true, register: through_sudo}
        - {command: id -un, become: true, become_user: plain, register: to_unprivileged}
        - copy: {dest: /srv/drop/admin, content: "{{ inventory_hostname }}\n"}
        - {copy: {dest: /srv/drop/root, content: "root\n"}, become: true}
        - {copy: {dest: /srv/drop/plain, content: "plain\n", mode: "0600"}, become: true, become_user: plain}

    - remote_user: guarded
      vars: {ansible_become_password: guarded-secret}
      command: id -un
      become: true
      register: with_password
