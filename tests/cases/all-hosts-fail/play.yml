# When a play loses all of its hosts, no later play runs, even on another host.
- hosts: all
  gather_facts: false
  tasks:
    - copy: {dest: "{{ out }}/before", content: "written\n"}
    - fail:

- hosts: localhost
  gather_facts: false
  tasks:
    - copy: {dest: "{{ out }}/after", content: "never\n"}
