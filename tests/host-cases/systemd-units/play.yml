# Each state, and each kind of unit file.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - shell: |
        cd /lib/systemd/system
        service='[Service]\nExecStart=/bin/sleep 999\nExecReload=/bin/touch /run/%%N.reloaded\n'
        install='[Install]\nWantedBy=multi-user.target\n'
        printf "$service$install" | tee plain.service template@.service ../user/own.service
        printf "$service" >static.service
        printf "$service[Install]\nAlso=plain.service\n" >indirect.service
        printf "$service${install}Alias=alias.service\n" >named.service
        printf '[Service]\nType=oneshot\nExecStart=/bin/false\n' >failing.service
        printf '[Service]\n' >bad.service
    - {systemd: {daemon-reload: true}, register: reloaded_manager}
    - {systemd: {daemon_reexec: true, unit: plain}, register: only_status}
    - {systemd: {state: started}, register: no_name}
    - {systemd: {name: "plain*", state: started}, register: glob}

    - {systemd: {name: plain, state: started, enabled: true}, check_mode: true, register: dry_run}
    - {systemd_service: {name: plain, state: started, enabled: true}, register: started}
    - {systemd: {name: plain.service, state: started, enabled: true}, register: started_again}
    - {systemd: {name: plain, state: reloaded}, register: reloaded}
    - {systemd: {name: plain, state: restarted}, register: restarted}
    - {systemd: {name: plain, state: stopped, enabled: false}, register: stopped}
    - {systemd: {name: plain, state: reloaded, no_block: true}, register: reload_starts}

    - {systemd: {name: nonesuch, state: stopped}, register: unknown}
    - {systemd: {name: nonesuch, masked: true}, register: unknown_masked}
    - {systemd: {name: nonesuch, masked: true, enabled: false, state: stopped}, register: unknown_masked_again}
    - {systemd: {name: static, enabled: true}, register: static_enabled}
    - {systemd: {name: static, enabled: false}, register: static_disabled}
    - {systemd: {name: indirect, enabled: true}, register: indirect}
    - {systemd: {name: indirect, enabled: true}, register: indirect_again}

    - {systemd: {name: named, enabled: true}, register: named}
    - {systemd: {name: alias, enabled: true, state: started}, register: alias}
    - {systemd: {name: named, masked: true, enabled: false, state: stopped}, register: masked}
    - {systemd: {name: named, state: started}, register: start_masked}
    - {systemd: {name: named, enabled: true}, register: enable_masked}
    - {systemd: {name: named, masked: false, enabled: false}, register: unmasked}

    - {systemd: {name: template@a, enabled: true, state: started}, register: instance}
    - {systemd: {name: template@a, enabled: true, state: started}, register: instance_again}
    - {systemd: {name: template@, enabled: true}, register: template}
    - {systemd: {name: template@, state: stopped}, register: template_state}
    - {systemd: {name: nonesuch@, enabled: false}, register: unknown_template}
    - {systemd: {name: failing, state: started}, register: failing}
    - {systemd: {name: failing, state: stopped}, register: failed_is_stopped}
    - {systemd: {name: bad, state: stopped}, register: bad}
    - {systemd: {name: own, enabled: true, scope: global}, register: global}
    - {systemd: {name: own, enabled: true, scope: global}, register: global_again}

    - {systemd: {name: cron, state: started, enabled: true}, remote_user: plain, register: unprivileged}
    - {systemd: {name: cron, state: stopped}, remote_user: plain, register: denied}

    - {shell: "ls /run/*.reloaded; systemctl is-active plain named template@a", register: afterwards}
    - set_fact:
        messages: "{{ [no_name, unknown, start_masked, enable_masked, template_state, failing, bad] | map(attribute='msg') }}"
