- hosts: all
  gather_facts: false
  serial: [1, 40%]
  tasks:
    - set_fact: {log: "{{ log + [ansible_play_batch | join(',')] }}"}
- hosts: node3,node4
  gather_facts: false
  tasks:
    - {fail: , run_once: true, ignore_errors: true, register: once}
    - set_fact: {log: "{{ log + ['once after'] }}"}
- hosts: all
  gather_facts: false
  max_fail_percentage: 20
  tasks:
    - block:
        - {fail: , when: inventory_hostname == 'node6'}
      always:
        - set_fact: {log: "{{ log + [ansible_play_hosts | join(',')] }}"}
    - {meta: end_host, when: inventory_hostname == 'node5'}
    - set_fact: {log: "{{ log + [[ansible_play_hosts, ansible_play_hosts_all, ansible_play_batch] | map('length') | join(',')] }}"}
- hosts: all
  gather_facts: false
  serial: 2
  tasks:
    - set_fact: {log: "{{ log + ['batch ' ~ ansible_play_batch | join(',') ~ ' of ' ~ ansible_play_hosts_all | length] }}"}
    - {meta: end_batch, when: inventory_hostname == 'node1'}
    - set_fact: {log: "{{ log + ['not ended'] }}"}
    - meta: end_play
- hosts: node1,node2,node6
  gather_facts: false
  tasks:
    - {fail: , when: inventory_hostname == 'node1'}
    - meta: clear_host_errors
    - set_fact: {log: "{{ log + ['cleared'] }}"}
- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {log: "{{ log + ['last'] }}"}
- hosts: node3,node4
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - block:
        - {fail: , when: inventory_hostname == 'node3'}
        - set_fact: {log: "{{ log + ['fatal body'] }}"}
      rescue:
        - set_fact: {log: "{{ log + ['fatal rescue ' ~ (ansible_failed_task is defined)] }}"}
      always:
        - set_fact: {log: "{{ log + ['fatal always'] }}"}
    - set_fact: {log: "{{ log + ['fatal after'] }}"}
- hosts: node3,node5
  gather_facts: false
  tasks:
    - {fail: , when: inventory_hostname == 'node3'}
