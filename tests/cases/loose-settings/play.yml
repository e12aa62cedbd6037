- hosts: all
  gather_facts: false
  vars: {merged: {play: 1, deep: {b: 2}}, word: text}
  roles: [r]
  tasks:
    - set_fact: {seen: "{{ [merged, of_role | default('private')] }}", twice: {a: 1}}
    - set_fact: {twice: {b: 1}, kept: 1, cacheable: true}
    - {set_fact: {by_text: 1}, when: word}
    - {set_fact: {by_empty_list: 1}, when: "[]"}
    - {set_fact: {by_nothing: 1}, when: ""}
    - {set_fact: {by_number: 1}, when: 1}
    - {shell: echo $0, register: shell_name, notify: nobody}
