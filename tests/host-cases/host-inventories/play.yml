- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - {getent: {database: passwd, key: root}, register: one}
    - {getent: {database: group, key: nobody-here}, register: missing}
    - {getent: {database: group, key: nobody-here, fail_key: false}, register: tolerated}
    - {getent: {database: hosts, service: files}, register: repeated}
    - {getent: {database: nonsense}, register: no_database}
    - {apt: {name: [demo-versioned=1.0]}}
    - package_facts:
    - {package_facts: {manager: rpm}, register: no_rpm}
    - shell: |
        cd /etc/systemd/system
        printf '[Service]\nExecStart=/bin/true\n' | tee 'a\x2db.service' /lib/systemd/system/bare.service >/lib/systemd/system/linked.service
        ln -s /lib/systemd/system/linked.service multi-user.target.wants/
        systemctl daemon-reload
    - service_facts:
    - set_fact:
        some_packages: "{{ [ansible_facts.packages['demo-versioned'], ansible_facts.packages.cron[0] | combine({'version': ''})] }}"
        some_services: "{{ names | map('extract', ansible_facts.services) }}"
        # Gathered facts are compared through the two above.
        packages: ""
        services: ""
      vars:
        names: [cron, cron.service, sudo, sudo.service, sshd.service, auditd.service, getty@.service, debug-shell.service,
                hwclock.sh, procps, bare.service, linked.service, 'a\x2db.service']
