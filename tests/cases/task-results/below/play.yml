- hosts: node1
  gather_facts: false
  tasks:
    - {command: pwd, register: folder_below}
