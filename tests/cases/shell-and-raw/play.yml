# Which shell runs the text, and what comes back from it.
- hosts: all
  gather_facts: false
  tasks:
    - {shell: echo $0 $WORDS | tr a-z A-Z, environment: {WORDS: x y, SHELL: /bin/bash}, register: default_shell}
    - {shell: {cmd: "echo $0 {a,b}", executable: bash}, register: other_shell}
    - {shell: {argv: [echo, "a  b", $HOME]}, register: quoted_words}
    - shell: |
        cat >note <<END
          kept  as it is
        END
        # a comment
        wc -l <note
      args: {chdir: "{{ out }}"}
      register: lines
    - {shell: {cmd: "read a; echo $a", stdin: fed}, register: fed}
    - {shell: (sleep 0.2; echo late) & echo early, register: background}
    - {shell: sleep 4 & echo started, register: daemon}
    - {shell: seq 50000 >&2; seq 50000 | tail -1, register: loud}
    - set_fact: {loud: "{{ [loud.stdout, loud.stderr_lines | length] }}"}
    - shell: echo ${LC_CTYPE-}; printf é | wc -m
      environment: "{{ {'LANG': '', 'LC_CTYPE': '', 'LC_ALL': ''} | combine(item) }}"
      loop: [{}, {LANG: C}, {LC_CTYPE: POSIX}, {LC_ALL: C}, {LANG: C.UTF-8}]
      register: locale
    - {raw: echo $0; echo err >&2, register: untrimmed}
    - {raw: echo $0 executable=/bin/bash, register: raw_shell}
    - {raw: echo out; exit 2, register: raw_failed, ignore_errors: true}
    - {raw: "touch {{ out }}/never", check_mode: true, register: raw_dry}
