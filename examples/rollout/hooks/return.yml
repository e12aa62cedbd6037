- name: Return the wave to service
  hosts: web
  gather_facts: false
  vars: {state: ready}
  tasks:
    - ansible.builtin.import_tasks: set-state.yml
