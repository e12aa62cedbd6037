- name: Take the wave out of service
  hosts: web
  gather_facts: false
  vars: {state: maint}
  tasks:
    - ansible.builtin.import_tasks: set-state.yml
