# The usual shape of a role: install, configure, restart by a handler.
- hosts: fleet
  gather_facts: false
  tasks:
    - {apt: {name: demo-daemon}, register: installed}
    - {lineinfile: {path: /etc/demo-daemon.conf, line: workers = 4}, notify: restart}
    - {service: {name: demo-daemon, state: started, enabled: true}, register: running}
  handlers:
    - {name: restart, systemd: {name: demo-daemon, state: restarted}, register: restarted}
