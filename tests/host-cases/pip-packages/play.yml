# pip, with wheels that are made on the host.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  environment: {PIP_NO_INDEX: "1", PIP_FIND_LINKS: /srv/wheels, PIP_NO_COMPILE: "1"}
  vars: {venv: /srv/venv}
  tasks:
    - apt: {name: [python3-pip, python3-venv]}
    - shell: |
        mkdir /srv/wheels; cd /srv/wheels
        for package in demo_one-1.0 demo_one-2.0 demo_two-1.0; do
          info=$package.dist-info; mkdir $info; touch $info/RECORD
          printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n' ${package%-*} ${package#*-} >$info/METADATA
          printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
          python3 -m zipfile -c $package-py3-none-any.whl $info; rm -r $info
        done
        printf '# Pinned\ndemo-two==1.0\n' >/srv/requirements.txt
    - {pip: {name: demo-one, version: "1.0", virtualenv: "{{ venv }}"}, check_mode: true, register: no_venv_checked}
    - {pip: {name: demo-one, version: "1.0", virtualenv: "{{ venv }}", virtualenv_command: python3 -m venv}, register: pinned}
    - module_defaults: {pip: {virtualenv: "{{ venv }}"}}
      block:
        - {pip: {name: "Demo_One>=0.5,<2"}, register: met}
        - {pip: {name: [demo-one, demo-two]}, check_mode: true, register: checked}
        - {pip: {name: demo-one, state: latest}, register: latest, loop: [1, 2]}
        - {pip: {requirements: requirements.txt, chdir: /srv}, register: required, loop: [1, 2]}
        - {pip: {name: demo-two, state: absent}, register: removed, loop: [1, 2]}
        - {pip: {name: demo-one, state: forcereinstall}, register: reinstalled}
        - {pip: {name: /srv/wheels/demo_two-1.0-py3-none-any.whl}, register: from_file, loop: [1, 2]}
        - {pip: {name: nonesuch}, register: missing}
        - {pip: {name: []}, register: nothing}
    - {pip: {name: demo-two}, register: managed}
    - {pip: {name: demo-two, break_system_packages: true, umask: "0027"}, register: system, loop: [1, 2]}
    - {pip: {name: demo-two, executable: pip3, extra_args: --break-system-packages -q}, register: by_program}
    - {shell: "stat -c '%a %n' /srv/venv/lib/*/*/demo* /usr/local/lib/python3*/*/demo*", register: left}
