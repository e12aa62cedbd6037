- hosts: all
  gather_facts: false
  tasks:
    - copy: {content: "text\n", dest: "{{ out }}/original", mode: "0644"}
    - fetch: {src: "{{ out }}/original", dest: "{{ out }}/copy", flat: true, validate_md5: true}
