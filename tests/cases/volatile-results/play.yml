# Results that differ on every run, which the harness must still find equal.
- hosts: all
  tasks:
    - {copy: {dest: "{{ out }}/file", content: "one\n"}, register: copied}
    - {copy: {dest: "{{ out }}/file", content: "two\n", backup: true}, register: backed_up}
    - {tempfile: {path: "{{ out }}"}, register: temporary}
    - {file: {path: "{{ out }}/closed", state: directory, mode: "0000"}, register: folder}
    - {stat: {path: "{{ out }}/file", get_mime: false}, register: status}
    - {find: {paths: "{{ out }}", patterns: file}, register: found}
    - {command: "true", register: timed}
    - {slurp: {src: "{{ out }}/missing"}, register: forgiven, failed_when: false}
