- hosts: all
  gather_facts: false
  roles:
    - {role: a, when: inventory_hostname == 'node1'}
    - b
    - base
    - {role: base, vars: {n: 3}}
    - {role: base, tags: [x]}
    - {role: base, become: false}
    - b
  tasks:
    - import_role: {name: base}
    - include_role: {name: base, allow_duplicates: false}
    - include_role: {name: a}
    - {include_role: {name: base, tasks_from: other, vars_from: more}, register: role_result}
    - include_tasks: {file: looped.yml, apply: {ignore_errors: true, vars: {applied: +}}}
      loop: [p, "{{ inventory_hostname }}"]
      loop_control: {loop_var: outer}
      register: tasks_result
- import_playbook: inner.yml
  vars: {word: imported}
  when: inventory_hostname == 'node2'
