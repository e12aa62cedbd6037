# Naming packages: versions, wildcards, architectures and virtual packages.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - {apt: {name: [cron, "libc6:native", "ca-certificates:all"]}, register: converged}
    - {apt: {name: []}, register: no_names}
    - {apt: {name: [], state: absent}, register: no_names_absent}
    - {apt: {name: nonesuch}, register: unknown}
    - {apt: {name: "-y"}, register: like_an_option}
    - {apt: {name: "demo.lib"}, register: like_a_pattern}
    - {apt: {name: nonesuch, state: absent}, register: unknown_absent}
    - {apt: {name: "nonesuch*", state: absent}, register: unmatched}
    - {apt: {name: "demo-versioned=1=2"}, register: bad_spec}

    - {apt: {name: demo-app}, check_mode: true, register: dry_run}
    - {apt: {pkg: demo-app, install_recommends: false}, register: with_dependency}
    - {command: apt-mark showauto, register: marks}
    - {apt: {name: " demo-lib , demo-app"}, register: dependency_named}
    - {command: apt-mark showauto, register: marks_after}

    - {apt: {name: demo-versioned, state: latest, only_upgrade: true}, register: only_upgrade}
    - {apt: {name: "demo-versioned=1.*"}, register: pinned}
    - {apt: {name: [demo-versioned, demo-versioned=1.0, demo-versioned>=0.5]}, register: pin_met}
    - {apt: {name: demo-versioned=1.0, state: latest}, register: latest_of_pin}
    - {apt: {name: demo-versioned=3}, register: no_such_version}
    - {apt: {name: demo-versioned>=1.5}, register: at_least}
    - {apt: {name: demo-versioned=1.0}, register: downgrade_refused}
    - {apt: {name: demo-versioned=1.0, allow-downgrade: true}, register: downgraded}
    - {apt: {name: demo-versioned=2.0, state: absent}, register: other_version_absent}
    - {package: {name: demo-versioned, state: latest}, register: latest}
    - {package: {name: demo-versioned, state: latest, use: apt}, register: latest_again}
    - {package: {name: cron, state: present, use: nonesuch}, register: unknown_manager}

    - {apt: {name: demo-virtual}, register: virtual}
    - {apt: {name: demo-virtual, state: latest}, register: virtual_again}
    - {apt: {name: demo-virtual, state: absent}, register: virtual_absent}
    - {apt: {name: httpd}, register: several_providers}
    - {apt: {name: "demo-ex?ra"}, register: wildcard}
    - {apt: {name: "demo-ex*", state: absent}, register: wildcard_absent}

    - set_fact:
        marked: "{{ [marks.stdout_lines, marks_after.stdout_lines] }}"
        simulated: "{{ dry_run.stdout_lines | select('match', 'Inst') | sort }}"
        messages: "{{ [unknown, like_an_option, unmatched, bad_spec, no_such_version] | map(attribute='msg') }}"
