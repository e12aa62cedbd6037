- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {log: "{{ log + ['first play'] }}"}
      tags: always
- hosts: all
  gather_facts: false
  roles: [r]
  tasks:
    - set_fact: {log: "{{ log + ['after'] }}"}
