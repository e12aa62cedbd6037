# Lists, upgrades, removal, holds, locks and the service policy.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - {apt: {update_cache: true}, check_mode: true, register: refresh_dry_run}
    - shell: rm /var/lib/apt/lists/_srv* && touch -d 2020-01-01 /var/lib/apt/lists
    - {apt: {cache_valid_time: 3600}, register: refreshed}
    - {apt: {update-cache: true, cache_valid_time: 3600}, register: still_valid}
    - {apt: {name: [demo-versioned=1.0, demo-app], update_cache: true}, register: refresh_and_install}

    - command: apt-mark hold demo-versioned
    - {apt: {name: demo-versioned, state: latest}, register: held}
    - {apt: {upgrade: dist}, register: upgrade_held}
    - command: apt-mark unhold demo-versioned
    - {apt: {upgrade: true}, check_mode: true, register: upgrade_dry_run}
    - {apt: {name: "*", state: latest}, register: upgraded}
    - {apt: {upgrade: safe}, register: upgraded_again}

    - {apt: {name: demo-app, state: absent}, register: removed}
    - {apt: {autoremove: true}, check_mode: true, register: unused_dry_run}
    - {apt: {autoremove: true, purge: true}, register: unused}
    - {apt: {autoremove: true}, register: unused_again}
    - {apt: {autoclean: true}, register: nothing_obsolete}
    - {apt: {clean: true}, register: cleaned}

    - copy: {dest: /usr/sbin/policy-rc.d, content: "#!/bin/sh\nexit 0\n", mode: "0750"}
    - {apt: {name: demo-daemon=1.0, policy_rc_d: 101}, register: not_started}
    - {command: systemctl is-active demo-daemon, register: activity}
    - copy: {dest: /etc/demo-daemon.conf, content: "edited\n"}
    - {apt: {name: demo-daemon, state: latest, default_release: testbed}, register: keeps_edit}
    - {command: cat /etc/demo-daemon.conf, register: kept}
    - apt: {name: demo-daemon=1.0, allow_downgrade: true, dpkg_options: force-confnew}
      register: replaces_edit
    - {command: cat /etc/demo-daemon.conf, register: replaced}
    - {apt: {name: demo-daemon, state: absent}, register: leaves_configuration}
    - {apt: {name: demo-daemon, state: absent}, register: leaves_configuration_again}
    - {apt: {name: demo-daemon, state: absent, purge: true}, register: purged}

    - name: Hold dpkg's lock until told, and two seconds more
      shell: |
        systemd-run --quiet python3 -c "
        import fcntl, os, time
        lock = open('/var/lib/dpkg/lock-frontend', 'w')
        fcntl.lockf(lock, fcntl.LOCK_EX)
        open('/run/locked', 'w')
        while os.path.exists('/run/locked'): time.sleep(0.05)
        time.sleep(2)"
        until [ -e /run/locked ]; do sleep 0.05; done
    - {apt: {name: demo-lib, lock_timeout: 0}, register: locked}
    - command: rm /run/locked
    - {apt: {name: demo-lib}, register: waited}

    - {apt: {name: demo-broken}, register: broken}
    - {apt: {name: demo-broken}, register: broken_again}
    - copy: {dest: /etc/apt/sources.list.d/gone.list, content: "deb file:/nonesuch ./\n"}
    - {apt: {update_cache: true, update_cache_retries: 1, update_cache_retry_max_delay: 0}, register: bad_source}

    - set_fact:
        seen: "{{ [activity.stdout, kept.stdout, replaced.stdout] }}"
        counts: "{{ [upgraded, upgraded_again, unused] | map(attribute='stdout') | map('regex_search', '.* upgraded, .*') }}"
