- hosts: all
  gather_facts: false
  vars: {service: web}
  pre_tasks:
    - {debug: {msg: x}, changed_when: true, notify: "r : same"}
  roles: [r]
  tasks:
    - include_role: {name: late}
    - {debug: {msg: x}, changed_when: true, notify: [topic, restart web, include, in block, late, chain, shadowed, twice]}
    - {debug: {msg: x}, changed_when: item == 2, loop: [1, 2], notify: "{{ 'looped' }}", when: inventory_hostname == 'node2'}
    - meta: flush_handlers
    - set_fact: {log: "{{ log + ['flushed'] }}"}
    - block:
        - {debug: {msg: x}, changed_when: true, notify: [breaks, looped]}
        - meta: flush_handlers
        - set_fact: {log: "{{ log + ['after the flush'] }}"}
      rescue:
        - {debug: {msg: x}, changed_when: true, notify: later}
        - meta: flush_handlers
        - set_fact: {log: "{{ log + ['rescued'] }}"}
    - {fail: , changed_when: true, ignore_errors: true, notify: in block}
  post_tasks:
    - block: [{debug: {msg: x}, changed_when: true}]
      notify: restart web
  handlers:
    - name: earlier
      set_fact: {log: "{{ log + ['earlier'] }}"}
    - name: same
      set_fact: {log: "{{ log + ['play same'] }}"}
    - name: shadowed
      set_fact: {log: "{{ log + ['play shadowed'] }}"}
    - name: twice
      set_fact: {log: "{{ log + ['twice 1'] }}"}
    - name: twice
      set_fact: {log: "{{ log + ['twice 2'] }}"}
    - name: "restart {{ service }}"
      set_fact: {log: "{{ log + ['templated'] }}"}
    - listen: [topic]
      set_fact: {log: "{{ log + ['listener'] }}"}
    - {name: include, include_tasks: two.yml}
    - block:
        - name: in block
          set_fact: {log: "{{ log + ['in block'] }}"}
    - {name: chain, debug: {msg: x}, changed_when: true, notify: [earlier, later]}
    - {name: breaks, fail: , when: inventory_hostname == 'node1'}
    - name: looped
      set_fact: {log: "{{ log + ['looped'] }}"}
    - name: later
      set_fact: {log: "{{ log + ['later'] }}"}
- hosts: all
  gather_facts: false
  force_handlers: true
  tasks:
    - {debug: {msg: x}, changed_when: true, notify: forced}
    - {fail: , when: inventory_hostname == 'node1'}
  handlers:
    - name: forced
      set_fact: {log: "{{ log + ['forced'] }}"}
