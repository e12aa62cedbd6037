- hosts: all
  gather_facts: false
  vars: {word: own, kept: own}
  tasks:
    - set_fact: {log: "{{ log + [word ~ kept] }}"}
