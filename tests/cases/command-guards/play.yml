# creates and removes, with wildcards and from chdir, in real and dry runs.
- hosts: all
  gather_facts: false
  vars:
    paths: [folder, folder/, "f*/*.txt", "f*/other", folder/file.txt/, broken, "*hidden", ".h*", "{{ out }}/folde?"]
  tasks:
    - shell: mkdir folder && touch folder/file.txt .hidden && ln -s nowhere broken
      args: {chdir: "{{ out }}"}
    - {command: {cmd: echo ran, chdir: "{{ out }}", creates: "{{ item }}"}, loop: "{{ paths }}", register: creates}
    - {shell: {cmd: echo ran, chdir: "{{ out }}", removes: "{{ item }}"}, loop: "{{ paths }}", register: removes}
    - {command: "echo ran creates={{ out }} removes={{ out }}/none", register: both}
    - {command: "touch {{ out }}/once creates={{ out }}/once", loop: [1, 2], register: twice}
    - check_mode: true
      block:
        - {command: "touch {{ out }}/never", register: dry}
        - {shell: "touch {{ out }}/never", register: dry_shell}
        - command: touch {{ out }}/never creates={{ out }}/{{ item }}
          loop: [folder, none]
          register: dry_creates
        - command: touch {{ out }}/never removes={{ out }}/{{ item }}
          loop: [folder, none]
          register: dry_removes
