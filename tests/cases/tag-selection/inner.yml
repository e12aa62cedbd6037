- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {log: "{{ log + ['imported play'] }}"}
