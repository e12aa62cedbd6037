- hosts: all
  gather_facts: false
  vars: {chosen: [web]}
  roles:
    - {role: r, tags: web}
  tasks:
    - set_fact: {log: "{{ log + ['untagged'] }}"}
    - set_fact: {log: "{{ log + ['always'] }}"}
      tags: always
    - set_fact: {log: "{{ log + ['never'] }}"}
      tags: [never, rare]
    - set_fact: {log: "{{ log + ['templated'] }}"}
      tags: "{{ chosen }}"
    - set_fact: {log: "{{ log + ['commas'] }}"}
      tags: db,web
    - {import_tasks: two.yml, tags: web, vars: {at: import}}
    - {include_tasks: two.yml, tags: web, vars: {at: include}}
    - {include_tasks: two.yml, vars: {at: untagged}}
    - {include_tasks: {file: two.yml, apply: {tags: web}}, tags: always, vars: {at: apply}}
    - block:
        - {include_tasks: two.yml, vars: {at: block}}
      tags: web
    - {include_role: {name: r}, tags: web}
    - {debug: , changed_when: true, notify: handler, tags: web}
    - meta: flush_handlers
    - set_fact: {log: "{{ log + [ansible_run_tags | sort | join ~ ansible_skip_tags | join] }}"}
      tags: web
  handlers:
    - name: handler
      set_fact: {log: "{{ log + ['handler'] }}"}
      tags: slow
- {import_playbook: inner.yml, tags: web}
