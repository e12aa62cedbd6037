- name: Bring the standby in
  hosts: standby
  gather_facts: false
  vars: {state: ready}
  tasks:
    - ansible.builtin.import_tasks: set-state.yml
