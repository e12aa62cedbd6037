# template writes as copy does, and takes its own settings for the syntax and the encoding.
- hosts: all
  gather_facts: false
  vars: {who: world}
  tasks:
    - file: {path: "{{ out }}/dir", state: directory}
    - {template: {src: app.conf.j2, dest: "{{ out }}/app.conf"}, register: new}
    - {template: {src: app.conf.j2, dest: "{{ out }}/app.conf"}, register: again}
    - {template: {src: app.conf.j2, dest: "{{ out }}/app.conf", mode: "0600"}, register: mode_only}
    - {template: {src: app.conf.j2, dest: "{{ out }}/app.conf"}, vars: {who: dry}, register: dry, check_mode: true, diff: true}
    - {template: {src: app.conf.j2, dest: "{{ out }}/app.conf", force: false}, vars: {who: x}, register: unforced}
    - {template: {src: app.conf.j2, dest: "{{ out }}/dir"}, register: into_folder}
    - {template: {src: app.conf.j2, dest: "{{ out }}/p/q/"}, register: parents}
    - {template: {src: run.sh.j2, dest: "{{ out }}/run", mode: preserve, validate: "sh -n %s"}, register: preserved}
    - {template: {src: app.conf.j2, dest: "{{ out }}/crlf", newline_sequence: "\r\n"}, register: crlf}
    - {template: {src: app.conf.j2, dest: "{{ out }}/escaped", newline_sequence: '\r\n', trim_blocks: false}, register: untrimmed}
    - template:
        src: marks.j2
        dest: "{{ out }}/marks"
        block_start_string: "[%"
        block_end_string: "%]"
        variable_start_string: "<<"
        variable_end_string: ">>"
        comment_start_string: "(#"
        comment_end_string: "#)"
        lstrip_blocks: true
        output_encoding: latin-1
      register: marks
    - {template: {src: app.conf.j2, dest: "{{ out }}/invalid", validate: "false %s"}, register: invalid, ignore_errors: true}
