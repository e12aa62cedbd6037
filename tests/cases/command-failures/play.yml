# A command that fails has still changed things; one that never started has not.
- hosts: all
  gather_facts: false
  ignore_errors: true
  tasks:
    - {shell: echo out; echo err >&2; exit 3, register: exited}
    - {shell: kill -9 $$, register: killed}
    - {shell: no-such-program, register: unknown_to_shell}
    - {command: no-such-program "a b", register: missing}
    - {command: /etc/passwd, register: not_executable}
    - {command: "true chdir={{ out }}/none", register: no_folder}
    - {command: {cmd: "true", argv: ["true"]}, register: two_forms}
    - {command: {cmd: "echo 'a"}, register: open_quote}
    - {command: "false", register: forgiven, failed_when: forgiven.rc > 1, changed_when: false}
    - {command: sleep 3, timeout: 1, register: slow}
    - set_fact:
        messages:
          - "{{ exited.msg }}"
          - "{{ missing.msg.split('.')[0] }}"
          - "{{ no_folder.msg.split('.')[0] }}"
          - "{{ slow.msg }}"
        timed_out: "{{ slow is timedout }}"
