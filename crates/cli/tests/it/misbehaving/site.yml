- hosts: all
  gather_facts: false
  tasks:
    - {name: Facts, setup: {gather_subset: "!all,!min,platform"}}
    - {name: Page, copy: {content: "for {{ inventory_hostname }} {{ round | default(1) }}\n", dest: "{{ out }}/page"}, notify: Tell}
    - {name: Line, lineinfile: {path: "{{ out }}/lines", line: one, create: true}}
    - {name: Leftover, copy: {content: x, dest: "{{ out }}/leftover"}, when: round is undefined}
    - {name: Command, command: echo text, register: ran, changed_when: false}
    - {name: Slurp, slurp: {src: "{{ out }}/page"}, register: slurped}
    - {name: Find, find: {paths: "{{ out }}", patterns: page}, register: found}
    - {name: Keep, set_fact: {kept: "{{ [said | default(''), ran, slurped] }}", cacheable: true}}
    - {name: Show, debug: {msg: "{{ groups.all | map('extract', hostvars) | map(attribute='said', default='') | list + kept }}"}}
    - {name: Fetch, fetch: {src: "{{ item.path }}", dest: fetched}, loop: "{{ found.files }}"}
    - {name: Fetch flat, fetch: {src: "{{ out }}/page", dest: "fetched/{{ inventory_hostname }}/", flat: true}}
    - {name: Fetch what it names, fetch: {src: "..{{ said }}/../../../..", dest: fetched}, when: said is defined, ignore_errors: true}
    - {name: Own variables, assert: {that: "hostvars.good.mine == 'good' and playbook_dir is abs"}}
  handlers:
    - {name: Tell, ping: }
