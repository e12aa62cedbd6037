# Ansible reports a change for most of these on every run.
- hosts: fleet
  tasks:
    - template: {src: app.j2, dest: /srv/app.conf}
      notify: Announce
    - lineinfile: {path: /srv/app.conf, regexp: ^port, line: port = 2}
    - copy: {dest: /srv/rewritten, content: "draft\n"}
    - name: Rewrite
      command: sed -i s/draft/final/ /srv/rewritten

    - name: Refresh
      apt: {update_cache: true}
    - apt: {name: demo-versioned, state: latest}
    - apt: {name: demo-daemon}
    - name: Restart
      service: {name: demo-daemon, state: restarted}
      register: restart
      notify: Announce
    - name: Wait after the restart
      command: "true"
      when: restart is changed
    - name: Reload
      systemd: {name: demo-daemon, state: reloaded}
    - name: Reread
      systemd: {daemon_reload: true}
    - file: {path: /srv/touched, state: touch, mode: "0600", owner: admin}

    - copy: {dest: /srv/scratch, content: x}
    - file: {path: /srv/scratch, state: absent}
    - tempfile: {state: directory}
      register: work
    - copy: {dest: "{{ work.path }}/part", content: x}
    - file: {path: "{{ work.path }}", state: absent}

    - template: {src: stamp.j2, dest: /srv/stamp}
    - copy: {dest: /srv/dated, content: "{{ ansible_facts.date_time.iso8601_micro }}"}
    - copy: {dest: /srv/salted, content: "{{ 'word' | password_hash('sha512', rounds=1000) }}"}
    - set_fact: {chance: "{{ 1000000 | random }}"}
    - copy: {dest: /srv/chance, content: "n = {{ chance }}"}
    - lineinfile: {path: /etc/motd, regexp: ^Built, line: "Built {{ now() }}"}
    - user: {name: ops, password: "{{ 'word' | password_hash('sha512', rounds=1000) }}"}

    - name: Read the status
      command: cat /etc/hostname
      changed_when: false
  handlers:
    - name: Announce
      command: "true"
