- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {before: "{{ groups }}"}
    - add_host: {name: added, groups: dynamic, ansible_connection: local}
    - {group_by: {key: grouped}, when: inventory_hostname == 'kept'}
- hosts: node1,old
  gather_facts: false
  tasks:
    - copy:
        dest: inventory/later
        content: "[fresh]\nnew ansible_connection=local\nkept ansible_connection=local colour=blue\n"
      when: inventory_hostname == 'node1'
    - meta: refresh_inventory
    - meta: reset_connection
    - set_fact: {after: "{{ groups }}"}
- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {last: "{{ [colour | default('-'), group_names] }}"}
