# Arguments pass through a shell. creates and removes are plain paths, and skip the task.
- hosts: all
  gather_facts: false
  tasks:
    - {script: show.sh a "b  c" '$WORDS' && echo after, environment: {WORDS: x}, register: free_form}
    - {script: {cmd: "'two words.sh' 1"}, register: spaced}
    - {script: {cmd: no-first-line, chdir: "{{ out }}"}, register: entered}
    - {script: {cmd: strict.sh, executable: bash +e}, register: other_interpreter}
    - script: show.sh creates={{ out }}{{ item }}
      loop: ["", /none, "*"]
      register: creates
    - {script: "show.sh removes={{ out }}/none", register: removes}
    - ignore_errors: true
      block:
        - {script: show.sh fail, register: exited}
        - {script: strict.sh, register: first_line_option}
        - {script: "show.sh chdir={{ out }}/none", register: no_folder}
        - {script: show.sh chdir=relative, register: relative_folder}
        - {script: missing.sh, register: missing}
    - check_mode: true
      block:
        - {script: show.sh, register: dry}
        - {script: "show.sh creates={{ out }}/none", register: dry_needed}
        - {script: "show.sh creates={{ out }}", register: dry_done}
