# Units that are read in bulk and share a reload end up as if each were handled alone.
- hosts: fleet
  gather_facts: false
  vars:
    timers: [a.timer, b.timer, c.timer]
  tasks:
    - shell: |
        cd /etc/systemd/system
        for name in a b c orphan; do
          printf '[Timer]\nOnActiveSec=1d\n[Install]\nWantedBy=timers.target\n' >$name.timer
        done
        service='[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/touch /run/ran.%%N\n'
        printf "$service" | tee a.service b.service c.service leader.service
        printf "$service[Install]\nWantedBy=leader.service\n" >follower.service
        printf "$service[Unit]\nConflicts=a.service\n" >rival.service
        printf "$service[Install]\nWantedBy=multi-user.target\n" >edited.service
        printf '[Unit]\nBefore=edited.service leader.service\n' >>cron.service.conf
        install -D cron.service.conf cron.service.d/keep-loaded.conf
        systemctl daemon-reload

    - {systemd: {name: "{{ item }}", state: started, enabled: true}, loop: "{{ timers }}"}
    - {command: systemctl show --value --property=WantedBy --property=ActiveState a.timer b.timer c.timer, register: wanted}
    - {systemd: {name: "{{ item }}", state: started, enabled: true}, loop: "{{ timers }}"}
    - {systemd: {name: orphan.timer, state: started}, register: orphan, ignore_errors: true}
    - {systemd: {name: a.timer, state: reloaded}, register: cannot_reload, ignore_errors: true}

    - name: Change by hand, and tell systemd nothing
      shell: rm /etc/systemd/system/timers.target.wants/b.timer && systemctl stop c.timer
    - {systemd: {name: "{{ item }}", state: started, enabled: true}, loop: "{{ timers }}", register: repaired}

    - name: One job changes what a later item finds
      systemd: {name: "{{ item }}", state: started}
      loop: [a, rival, a, a]
      register: rivals

    - name: A new dependency counts at once
      systemd: {name: "{{ item.name }}", enabled: true, state: "{{ item.state }}"}
      loop: [{name: follower, state: stopped}, {name: leader, state: started}]

    - name: Enabling brings in an edit
      shell: sed -i s/%N/anew/ /etc/systemd/system/edited.service
    - systemd: {name: edited, enabled: true, state: started}

    - {systemd: {name: "{{ item }}", state: stopped, enabled: false}, loop: [a.timer, b.timer]}
    - {shell: "ls /run/ran.*; systemctl show --value --property=WantedBy a.timer b.timer c.timer", register: afterwards}
