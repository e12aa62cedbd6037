# Which facts each subset and filter gives, and facts from a folder.
- hosts: all
  gather_facts: false
  tasks:
    - setup: {gather_subset: "{{ item }}"}
      loop: ["!all,!min", "!all,!min,user_dir", "!min,pkg_mgr", "!min,virtual,dns", "!all", "!hardware,!env"]
      register: subsets
    - set_fact:
        subsets: "{{ subsets.results | map(attribute='ansible_facts') | map('reject', 'search', varying) | map('sort') }}"
      vars: {varying: ssh_host_key|distribution_minor|search_string|machine_id|userspace_architecture}
    - {setup: {filter: "{{ item }}"}, loop: [system, "ansible_fips,*setup", [gather_*], nothing], register: filtered}
    - setup: {fact_path: "{{ playbook_dir }}/facts.d", filter: ansible_local}
      environment: {WORDS: x y}
      register: local
    - {setup: {gather_subset: "!min,env"}, environment: {WORDS: x y}, check_mode: true}
    - set_fact:
        seen: ["{{ ansible_env.WORDS }}", "{{ ansible_facts.env.WORDS }}", "{{ ansible_local.db.Main.role }}"]
    - {setup: {gather_subset: netwrok}, register: typo, ignore_errors: true}
