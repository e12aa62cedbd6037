# A failed host keeps what it registered and sits out later plays; `--limit` and `--skip-tags` still hold.
- hosts: all
  gather_facts: false
  tasks:
    - {command: "test {{ inventory_hostname }} != node1", register: tested}
    - {set_fact: {tagged: true}, tags: unwanted}

- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {reached: true}
