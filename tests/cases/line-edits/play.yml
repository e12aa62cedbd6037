# lineinfile: each trial is a file's text and the arguments.
- hosts: all
  gather_facts: false
  vars:
    trials:
      there: ["a\nn\nb\n", {line: n}]
      unended: ["a\nn", {line: n}]
      empty: ["", {line: n}]
      start: ["a\n", {line: n, insertbefore: BOF}]
      before-first: ["a\nb\na\n", {line: n, insertbefore: a, firstmatch: true}]
      in-place: ["a\nn\n", {line: n, insertafter: a, firstmatch: true}]
      further-down: ["a\nb\nn\n", {line: n, insertafter: a, firstmatch: true}]
      anywhere: ["n\na\n", {line: n, insertafter: a}]
      unmatched-but-there: ["n\n", {line: n, regexp: "^k"}]
      two-lines: ["k=1\n", {value: "k=2\nm\n", regex: "^k="}]
      named-group: ["é=1\n", {line: '\g<key>=2', regexp: '^(?P<key>\w)=', backrefs: true}]
      remove-exact: ["a\nab\na", {line: a, state: absent}]
      remove-part: ["a.\nab\n", {search_string: ".", state: absent}]
      remove-nothing: ["a\n", {regexp: b, state: absent}]
      latin: ["a\n", {line: é, encoding: latin-1}]
  tasks:
    - copy: {content: "{{ item.value[0] }}", dest: "{{ out }}/{{ item.key }}"}
      loop: "{{ trials | dict2items }}"
    - lineinfile: "{{ {'path': out ~ '/' ~ item} | combine(trials[item][1]) }}"
      loop: "{{ trials | list }}"
      register: edits
    - shell: echo a > plain; echo a > behind; ln -s behind link; chmod 640 plain behind
      args: {chdir: "{{ out }}"}
    - {lineinfile: {path: "{{ out }}/plain", line: n, mode: "0600"}, register: dry, check_mode: true, diff: true}
    - set_fact: {dry_content: "{{ dry.diff[0] }}"}
    - {lineinfile: {path: "{{ out }}/plain", line: n, validate: "false %s"}, register: invalid, ignore_errors: true}
    - {lineinfile: {dest: "{{ out }}/plain", line: n, validate: "grep -q n %s", backup: true}, register: backed_up}
    - {lineinfile: {name: "{{ out }}/plain", line: n, mode: "0600", backup: true}, register: mode_only}
    - {lineinfile: {path: "{{ out }}/link", line: n}, register: through_link}
    - {lineinfile: {path: "{{ out }}/never", line: n}, register: missing, ignore_errors: true}
    - {lineinfile: {path: "{{ out }}", line: n}, register: folder, ignore_errors: true}
    - {lineinfile: {path: "{{ out }}/dry/file", line: n, create: true, mode: "0600"}, register: dry_created, check_mode: true}
    - {lineinfile: {path: "{{ out }}/new/deep/file", line: n, create: true, mode: "0600"}, register: created}
    - {lineinfile: {path: "{{ out }}/never", line: n, create: true, state: absent}, register: absent_from_nothing}
    - {lineinfile: {path: "{{ out }}/plain", line: n, insertafter: a, insertbefore: a}, register: both, ignore_errors: true}
