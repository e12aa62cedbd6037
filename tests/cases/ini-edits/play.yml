# Each item edits a file of its own, which starts as `text`.
- hosts: all
  gather_facts: false
  vars:
    usual: "top = 1\n\n[a]\n# k = 0\nk = 1\nk=2\nflag\n\n; about b\n[b]\nk = 3\n"
    edits:
      - {section: a, option: k, value: 9}
      - {section: a, option: k, value: 2}
      - {section: a, option: k, value: 2, ignore_spaces: true, exclusive: false}
      - {section: a, option: k, value: 9, modify_inactive_option: false}
      - {section: a, option: k, value: 0, exclusive: false}
      - {section: a, option: k, values: [2, 7, 8, 9, 7]}
      - {section: a, option: k, values: [7, 1, 8], exclusive: false}
      - {section: a, option: new, value: true, no_extra_spaces: true}
      - {section: a, option: new, value: ""}
      - {section: a, option: new, allow_no_value: true}
      - {section: a, option: flag, allow_no_value: true}
      - {section: a, option: k, allow_no_value: true}
      - {section: a, option: flag, value: 1}
      - {section: a, option: flag, value: 1, allow_no_value: true}
      - {section: a, option: new}
      - {section: c}
      - {section: a}
      - {section: c, option: k, values: [1, 2]}
      - {section: c, option: k, allow_no_value: true}
      - {section: c, allow_no_value: true}
      - {option: top, value: 2}
      - {section: "", option: new, value: 2}
      - {section: a, option: k, state: absent}
      - {section: a, option: k, value: 1, state: absent}
      - {section: a, option: k, value: 2, state: absent, exclusive: false}
      - {section: a, option: k, state: absent, exclusive: false}
      - {section: a, state: absent}
      - {section: c, state: absent}
      - {section: a, option: k, value: 9, allow_no_value: true}
      - {text: "[a]\n  ;k = 1\n", section: a, option: k, value: 2}
      - {text: "[a]\r\nk = 1\r\n", section: a, option: k, value: 2}
      - {text: "[a]\nk = 1\n", section: a, option: k, value: 3, exclusive: false, section_has_values: [{option: k, value: 2}]}
      - {text: "[a]\nk = 1\n", section: a, option: n, value: 3, section_has_values: [{option: k, values: [1, 2]}]}
      - {text: "[a]\nk = 1\n", section: a, option: n, value: "", allow_no_value: true, section_has_values: [{option: j}]}
      - {text: "[a]\nk =\n", section: a, option: k, value: "", allow_no_value: true}
      - {section: a, option: k, value: 1, values: [1]}
      - {text: "", section: a, option: k, value: 1}
      - {text: "", option: k, value: 1}
      - {text: "", section: a, state: absent}
      - {text: "[a]\nk = 1", section: a, option: k, value: 1}
      - {text: "\ufeff[a]\nk = 1\n", section: a, option: k, value: 2}
      - {text: "[ a ] # note\n  k\t=  1 \nkk = 1\n", section: a, option: k, value: 1, ignore_spaces: true}
      - {text: "[a]\n  k\t=  1\nkk = 1\n", section: " a ", option: k, value: 1, ignore_spaces: true}
      - {text: "[a]\n;k = 1\n", section: a, option: k, value: 1, ignore_spaces: true}
      - {text: "[a]\n ## k = 1\n# k is a key\n", section: a, option: k, value: 1}
      - {text: "[a]\n# k\n", section: a, option: k, value: 1}
      - {text: "[a]\n#k = 1\nk = 1\n", section: a, option: k, value: 1}
      - {text: "[a]\n#k = 1\nk = 2\n", section: a, option: k, value: 2}
      - {text: "[a]\nx = 1\n  [b]\ny = 1\n", section: a, option: k, value: 1}
      - {text: "[a]\nx = 1\n  [b]\ny = 1\n", section: b, option: k, value: 1}
      - {text: "# head\n\n[a]\n", option: k, value: 1}
      - {text: "[a]\nk = 1\n[a]\nk = 2\n", section: a, option: k, value: 3}
      - {text: "[a]\nk = 1\n[a]\nk = 2\n", section: a, state: absent}
      - {text: "[a]\nk = 1\n[a]\nk = 2\n", section: a, option: n, value: 3, section_has_values: [{option: k, value: 2}]}
      - {text: "[a]\nk = 1\n", section: a, option: n, value: 3, section_has_values: [{option: k, values: [2, 3]}, {option: j, value: 1}]}
      - {text: "[a]\nk = 1\n", section: a, option: k, value: 3, section_has_values: [{option: k, value: 2}]}
      - {text: "[a]\nk = 1\n[a]\nj = 2\n", section: a, state: absent, section_has_values: [{option: j}]}
  tasks:
    - copy: {dest: "{{ out }}/{{ n }}", content: "{{ item.text | default(usual) }}", mode: "0644"}
      loop: "{{ edits }}"
      loop_control: {index_var: n}
    - community.general.ini_file: "{{ item | dict2items | rejectattr('key', 'eq', 'text') | items2dict | combine({'path': out ~ '/' ~ n}) }}"
      loop: "{{ edits }}"
      loop_control: {index_var: n}
      register: edited
      ignore_errors: true
    - {ini_file: {path: "{{ out }}/new/file", section: a, option: k, value: 1, mode: "0600"}, register: created}
    - {ini_file: {dest: "{{ out }}/new/file", section: a, option: k, value: 1, mode: "0640"}, register: only_mode}
    - {ini_file: {path: "{{ out }}/new/file", section: a, option: k, value: 2, backup: true}, register: backed_up}
    - {ini_file: {path: "{{ out }}/new/file", section: a, option: k, value: 3}, register: dry_run, check_mode: true}
    - {ini_file: {path: "{{ out }}/none", section: a, option: k, value: 1, create: false}, register: missing, ignore_errors: true}
    - {ini_file: {path: "{{ out }}/none", section: a, state: absent}, register: nothing_to_remove}
    - {file: {src: "{{ item }}", dest: "{{ out }}/link{{ item }}", state: link}, loop: ["0", "1"]}
    - {ini_file: {path: "{{ out }}/link0", option: linked, value: 1}, register: link_replaced}
    - {ini_file: {path: "{{ out }}/link1", option: linked, value: 1, follow: true}, register: link_followed}
