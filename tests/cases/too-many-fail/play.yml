- hosts: all
  gather_facts: false
  serial: 3
  max_fail_percentage: 30
  tasks:
    - {debug: , changed_when: true, notify: handler}
    - {fail: , when: inventory_hostname == 'node1'}
    - debug:
  handlers: [{name: handler, debug: }]
- hosts: all
  gather_facts: false
  tasks: [debug: ]
