# replace: each trial is a file's text and the arguments.
- hosts: all
  gather_facts: false
  vars:
    trials:
      every-line: ["k=1\nk=2\n", {regexp: '^k=(\d)$', replace: '#\g<0>\nk=\g<1>0'}]
      removed: ["a b\n", {regexp: ' b'}]
      across-lines: ["a\n\n\nb\n", {regexp: '\n+', replace: '\n'}]
      empty-matches: ["a\nb\n", {regexp: ^, replace: "> "}]
      same: ["a\n", {regexp: a, replace: a}]
      unmatched: ["a\n", {regexp: z}]
      after: ["x\n[a]\nx\n[a]\nx\n", {regexp: x, replace: n, after: '\[a\]'}]
      before: ["x\n[a]\nx\n[a]\nx\n", {regexp: x, replace: n, before: '\[a\]'}]
      between: ["x\n[a]\nx\n[b]\nx\n[b]\n", {regexp: x, replace: n, after: '\[a\]', before: '\[b\]'}]
      no-section: ["x\n", {regexp: x, after: z, mode: "0600"}]
  tasks:
    - copy: {content: "{{ item.value[0] }}", dest: "{{ out }}/{{ item.key }}"}
      loop: "{{ trials | dict2items }}"
    - replace: "{{ {'path': out ~ '/' ~ item} | combine(trials[item][1]) }}"
      loop: "{{ trials | list }}"
      register: edits
    - shell: echo a > plain; echo a > behind; ln -s behind link; chmod 640 plain behind
      args: {chdir: "{{ out }}"}
    - {replace: {path: "{{ out }}/plain", regexp: a, replace: n, mode: "0600"}, register: dry, check_mode: true, diff: true}
    - {replace: {path: "{{ out }}/plain", regexp: a, replace: n, validate: "false %s"}, register: invalid, ignore_errors: true}
    - {replace: {dest: "{{ out }}/plain", regexp: a, replace: n, validate: "grep -q n %s", backup: true}, register: backed_up}
    - {replace: {name: "{{ out }}/plain", regexp: a, replace: n, mode: "0600", backup: true}, register: mode_only}
    - {replace: {path: "{{ out }}/link", regexp: a, replace: n}, register: through_link}
    - {replace: {path: "{{ out }}/never", regexp: a, replace: n}, register: missing, ignore_errors: true}
    - {replace: {path: "{{ out }}", regexp: a, replace: n}, register: folder, ignore_errors: true}
    - {replace: {path: "{{ out }}/plain", regexp: n, replace: '\1'}, register: bad_group, ignore_errors: true}
