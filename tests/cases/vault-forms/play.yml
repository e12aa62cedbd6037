- hosts: all
  gather_facts: false
  vars_files: [inline.yml]
  tasks:
    - set_fact:
        opened: "{{ [from_file, rendered, inline, inline | length, inline ~ '!'] }}"
        looked_up: "{{ [lookup('file', 'note'), lookup('unvault', 'note'), lookup('template', 'files/note')] }}"
        sealed: "{{ 'text' | vault('key', salt='salt') }}"
        sealed_with_id: "{{ 'text' | vault('key', 'salt', 'mine') }}"
        round_trip: "{{ 'text' | vault('key') | unvault('key') }}"
        tested: "{{ [inline is vault_encrypted, from_file is vault_encrypted, 'x' is vault_encrypted, 1 is vault_encrypted] }}"
        files_tested: "{{ ['files/note' is vaulted_file, 'one.txt' is vaulted_file] }}"
    - copy: {src: note, dest: "{{ out }}/opened"}
    - copy: {src: note, dest: "{{ out }}/sealed", decrypt: false}
