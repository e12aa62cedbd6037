- hosts: all
  gather_facts: false
  roles: [acme.site.outer.inner]
  tasks:
    - set_fact:
        typed: "{{ [lookup('template', 'list.j2'), lookup('template', 'mapping.j2'), lookup('template', 'text.j2')] }}"

    - {file: {path: "{{ out }}/tree/inner", state: directory}}
    - {copy: {dest: "{{ out }}/tree/inner/note", content: "a\n", mode: "0600"}}
    - {file: {path: "{{ out }}/link", src: tree, state: link}}
    - diff: true
      block:
        - {file: {path: "{{ out }}/tree/inner/note", mode: "0640"}, register: new_mode}
        - {file: {path: "{{ out }}/link", src: tree/inner, state: link}, register: new_target}
        - {file: {path: "{{ out }}/link", state: absent}, register: no_link}
        - {file: {path: "{{ out }}/tree", state: absent}, register: no_tree}
        - {assemble: {src: parts, dest: "{{ out }}/whole", remote_src: false}, register: whole}
    - set_fact: {assembled: "{{ [whole.diff.before, whole.diff.after] }}"}

    - {shell: "mkdir {{ out }}/texts; printf 'caf\\351\\n' > {{ out }}/texts/latin"}
    - {find: {paths: "{{ out }}/texts", contains: caf}, register: undecodable}
    - {lineinfile: {path: /dev/null, line: a, state: absent}, register: nothing_there}
    - shell: |
        chdir=/
        pwd
      register: option_on_its_line

    - {file: {path: "{{ out }}/texts/gone.fact", src: nowhere, state: link, force: true, follow: false}}
    - {setup: {fact_path: "{{ out }}/texts", gather_subset: ["!all", "!min", local]}}
    - set_fact: {dead_link_is_named: "{{ ansible_local.gone is match('Could not stat fact') }}"}

    - {command: {cmd: "true", executable: /bin/sh}, register: warned}
    - ignore_errors: true
      block:
        - {file: {path: "{{ out }}/gone", owner: "54321"}, check_mode: true, register: stranger}
        - {ping: , changed_when: 1 / 0, register: broken_condition}
        - {command: "false", failed_when: unheard_of, register: broken_after_failure}
        - {ping: {data: crash}, register: crashed}
        - {command: , register: no_command}
        - {debug: {msg: "{{ 1 / 0 }}"}, register: broken_argument}
        - {script: missing.sh, async: 5, register: no_job}
    - set_fact:
        warning_counts: "{{ [warned.warnings | length, stranger.warnings | length] }}"
        messages: "{{ [broken_condition.msg, crashed.msg, no_command.msg, no_job.msg] }}"
        argument_fault: "{{ broken_argument.msg | regex_search('Error while.*') }}"
