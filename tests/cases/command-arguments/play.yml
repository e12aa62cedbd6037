# How command turns its text into words, feeds a program and trims what it prints.
- hosts: all
  gather_facts: false
  environment: {WORDS: x y, HOME: "{{ out }}"}
  tasks:
    - {command: 'printf [%s] a  "b  c" d\ e $WORDS ${WORDS}z $NO_SUCH ~/f * #g | h', register: split}
    - {command: {cmd: "printf [%s] $WORDS ~", expand_argument_vars: false}, register: literal}
    - {command: {argv: [printf, "[%s]", 1, true, 2.5, "", "a 'b'", $WORDS, é]}, register: listed}
    - command: >
        printf [%s]
        folded "two
        lines"
      register: folded
    - {command: pwd, args: {chdir: "~"}, register: entered}
    - {command: {cmd: "true", chdir: "", creates: "", removes: ""}, register: blank_options}
    - {command: echo a executable=/bin/bash, register: not_a_shell}
    - command: {cmd: od -c, stdin: "{{ item.text }}", stdin_add_newline: "{{ item.newline }}"}
      loop:
        - {text: "a\n", newline: true}
        - {text: a, newline: false}
        - {text: "", newline: true}
        - {text: 12, newline: true}
      register: fed
    - {command: wc -c, args: {stdin: "{{ 'x' * 300000 }}"}, register: fed_much}
    - {command: cat, register: fed_nothing}
    - command: {argv: [printf, '\n a \r\nb\fc\n\n\r'], strip_empty_ends: "{{ item }}"}
      loop: [true, false]
      register: trimmed
    - {command: {argv: [printf, "\\173\\173 1 + 1 }}"]}, register: braces}
    - command: ln -s /bin/echo {{ out }}/own-program
    - {command: own-program found, environment: {PATH: "{{ out }}:/usr/bin:/bin"}, register: on_path}
    - {command: ./own-program near, args: {chdir: "{{ out }}"}, register: relative}
