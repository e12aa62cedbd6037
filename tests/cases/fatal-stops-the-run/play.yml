- hosts: node1,node2
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - block:
        - {fail: , when: inventory_hostname == 'node1'}
        - debug:
      always:
        - debug:
    - debug:
- hosts: all
  gather_facts: false
  tasks: [debug: ]
