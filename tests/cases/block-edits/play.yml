# blockinfile: each trial is a file's text and the arguments.
- hosts: all
  gather_facts: false
  vars:
    trials:
      appended: ["a", {block: "n\nm"}]
      there: ["<\nn\n>\n", {content: "n\n", marker: "{mark}", marker_begin: "<", marker_end: ">"}]
      replaced: ["a\n#BEGIN\nold\n#END\nb\n", {block: n, marker: "#{mark}", insertbefore: BOF}]
      lone-marker: ["#BEGIN\nold\n", {block: n, marker: "#{mark}"}]
      reversed: ["#END\nold\n#BEGIN\n", {block: n, marker: "#{mark}"}]
      emptied: ["a\n#BEGIN\nold\n#END\nb\n", {marker: "#{mark}"}]
      absent: ["#BEGIN\nold\n#END\n", {block: n, marker: "#{mark}", state: absent}]
      after-last: ["a\nb\na\nc\n", {block: n, insertafter: ^a}]
      before-last: ["a\nb\na\nc\n", {block: n, insertbefore: ^a}]
      unmatched: ["a\n", {block: n, insertbefore: z}]
      multiline: ["a\nc\na\nb\nc\n", {block: n, insertafter: '(?m)^a\nb'}]
      spaced: ["a\nb\n", {block: n, insertafter: a, prepend_newline: true, append_newline: true}]
      spaced-at-edges: ["", {block: n, prepend_newline: true, append_newline: true}]
      crlf: ["a\r\nb\r\n", {block: n, insertafter: a}]
  tasks:
    - copy: {content: "{{ item.value[0] }}", dest: "{{ out }}/{{ item.key }}"}
      loop: "{{ trials | dict2items }}"
    - blockinfile: "{{ {'path': out ~ '/' ~ item} | combine(trials[item][1]) }}"
      loop: "{{ trials | list }}"
      register: edits
    - shell: echo a > plain; echo a > behind; ln -s behind link; chmod 640 plain behind
      args: {chdir: "{{ out }}"}
    - {blockinfile: {path: "{{ out }}/plain", block: n, mode: "0600"}, register: dry, check_mode: true, diff: true}
    - set_fact: {dry_content: "{{ dry.diff[0] }}"}
    - {blockinfile: {path: "{{ out }}/plain", block: n, validate: "false %s"}, register: invalid, ignore_errors: true}
    - {blockinfile: {dest: "{{ out }}/plain", block: n, validate: "grep -q n %s", backup: true}, register: backed_up}
    - {blockinfile: {name: "{{ out }}/plain", block: n, mode: "0600", backup: true}, register: mode_only}
    - {blockinfile: {path: "{{ out }}/link", block: n}, register: through_link}
    - {blockinfile: {path: "{{ out }}/never", block: n}, register: missing, ignore_errors: true}
    - {blockinfile: {path: "{{ out }}", block: n}, register: folder, ignore_errors: true}
    - {blockinfile: {path: "{{ out }}/dry/file", block: n, create: true, mode: "0600"}, register: dry_created, check_mode: true}
    - {blockinfile: {path: "{{ out }}/new/deep/file", block: n, create: true, mode: "0600"}, register: created}
    - {blockinfile: {path: "{{ out }}/never", block: n, create: true, state: absent}, register: absent_from_nothing}
    - {blockinfile: {path: "{{ out }}/plain", block: n, insertafter: a, insertbefore: a}, register: both, ignore_errors: true}
