- hosts: fleet
  gather_facts: false
  module_defaults:
    dnf: {use_backend: dnf4, releasever: "9"}
  tasks:
    - apt: {name: [dnf, rpm, createrepo-c], install_recommends: false}
    - script: make-repository
    - dnf: "{{ item }}"
      loop:
        - {name: [demo-app, demo-versioned-1.0, demo-virtual]}
        - {name: [demo-app, demo-versioned-1.0, demo-virtual]}
        - {name: demo-versioned, state: latest}
        - {name: demo-versioned-1.0}
        - {name: demo-versioned-1to2}
        - {name: demo-versioned-1.0, allow_downgrade: true}
        - {name: demo-versioned >= 2}
        - {name: demo-app, state: absent}
        - {autoremove: true}
        - {update_cache: true}
      register: steps
    - {dnf: {name: demo-lib, disable_excludes: all}, check_mode: true, register: checked}
    - {dnf: {name: nowhere}, ignore_errors: true, register: missing}
    - set_fact:
        sorted_results: "{{ steps.results | map(attribute='results') | map('sort') }}"
