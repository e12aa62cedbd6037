- hosts: all
  gather_facts: false
  tasks:
    - {ping: , ignore_unreachable: true, register: lost, when: inventory_hostname == 'gone1'}
    - {ping: , ignore_unreachable: true, register: lost_loop, loop: [1], when: inventory_hostname == 'gone1'}
    - block:
        - {ping: , ignore_errors: true, when: inventory_hostname == 'gone2'}
      rescue:
        - set_fact: {log: "{{ log + ['rescue'] }}"}
      always:
        - set_fact: {log: "{{ log + ['always'] }}"}
    - set_fact: {log: "{{ log + [ansible_play_hosts | join(',')] }}"}
    - {fail: , when: inventory_hostname == 'gone1'}
- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {log: "{{ log + ['second'] }}"}
