# `service` under systemd, and with an init script alone.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - copy:
        dest: /etc/init.d/old
        mode: "0755"
        content: |
          #!/bin/sh
          ### BEGIN INIT INFO
          # Provides: old
          # Required-Start:
          # Required-Stop:
          # Default-Start: 2 3 4 5
          # Default-Stop: 0 1 6
          ### END INIT INFO
          [ "$1" = status ] || echo "$*" >>/run/old.log
          case $1 in
          start) touch /run/old && echo started ;;
          stop) rm -f /run/old ;;
          status) [ -e /run/old ] || exit 3 ;;
          esac
    - {service: {name: cron, state: started, enabled: true, sleep: 1, pattern: x, args: y}, register: converged}
    - {service: {name: cron, state: restarted, daemon_reload: true}, register: restarted}
    - {service: {name: cron, enabled: false}, register: script_follows}
    - {service: {name: cron, state: started, use: service}, register: generic}
    - {service: {name: nonesuch, state: started}, register: unknown}
    - {service: {name: old, enabled: true}, register: script_enabled}
    - {service: {name: old, state: started, enabled: true}, register: generated}
    - {service: {name: old.service, state: stopped, enabled: false}, register: generated_stopped}
    - {service: {name: old, enabled: false}, register: generated_again}

    - name: Hide systemd from the init tools
      shell: update-rc.d -f old remove && mv /run/systemd/system /run/systemd/hidden && mv /bin/systemctl /bin/hidden
    - {service: {name: old, state: started, use: sysvinit}, check_mode: true, register: sysv_dry_run}
    - {service: {name: old, state: started, enabled: true, use: sysvinit}, register: sysv_started}
    - {service: {name: old, state: started, enabled: true, use: sysvinit}, register: sysv_again}
    - {service: {name: old, state: restarted, arguments: "a b", use: sysvinit}, register: sysv_restarted}
    - {service: {name: old, state: reloaded, use: sysvinit}, register: sysv_reloaded}
    - {service: {name: old, state: stopped, enabled: false, use: sysvinit}, register: sysv_stopped}
    - {service: {name: old, state: started, pattern: sshd, use: sysvinit}, register: sysv_pattern}
    - {service: {name: nonesuch, state: started, use: sysvinit}, register: sysv_unknown}
