- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - {debconf: {name: debconf}, register: listed}
    - debconf: {name: demo, question: "demo/{{ item[0] }}", vtype: "{{ item[0] }}", value: "{{ item[1] }}"}
      loop:
        - [string, "two words # and more"]
        - [string, "two words # and more"]
        - [string, ""]
        - [boolean, true]
        - [boolean, "True"]
        - [multiselect, [z, a]]
        - [multiselect, [a, z]]
        - [multiselect, "y, a"]
      register: answered
    - {debconf: {name: demo, question: demo/later, vtype: select, value: a, unseen: true}, register: unseen}
    - {debconf: {name: demo, question: demo/later, vtype: select, value: b}, check_mode: true, register: checked}
    - {debconf: {name: demo, question: demo/later}, register: incomplete}
    - {shell: debconf-show demo | sort, register: shown}
    - dpkg_selections: {name: "{{ item[0] }}", selection: "{{ item[1] }}"}
      loop: [[cron, hold], [cron, hold], [libc6, hold], [libc6, install], [hello, hold]]
      register: selected
    - {command: apt-mark showhold, register: held}
