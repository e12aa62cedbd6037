# The units of a user who lingers.
- hosts: fleet
  gather_facts: false
  tasks:
    - shell: |
        apt-get install -y libpam-systemd dbus-user-session >/dev/null 2>&1
        for name in a b; do
          printf '[Service]\nExecStart=/bin/sleep 999\n[Install]\nWantedBy=default.target\n' >/etc/systemd/user/$name.service
        done
        loginctl enable-linger plain && systemctl start "user@$(id -u plain)"
    - become: true
      become_user: plain
      block:
        - {systemd: {scope: user, daemon_reload: true}, register: reloaded}
        - {systemd: {scope: user, name: "{{ item }}", state: started, enabled: true}, loop: [a, b], register: started}
        - {systemd: {scope: user, name: "{{ item }}", state: started, enabled: true}, loop: [a, b], register: again}
        - {systemd: {scope: user, name: b, state: stopped, enabled: false}, register: stopped}
        - {systemd: {scope: user, name: cron, state: started}, register: not_the_systems, ignore_errors: true}
