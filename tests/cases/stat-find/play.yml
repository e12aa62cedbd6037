# stat on each kind of thing, and each of find's criteria.
- hosts: all
  gather_facts: false
  vars:
    searches:
      plain: {}
      deep: {recurse: true}
      two_levels: {recurse: true, depth: 2}
      everything: {file_type: any, hidden: true, recurse: true}
      folders: {file_type: directory, recurse: true}
      links: {file_type: link, follow: true}
      behind_links: {recurse: true, follow: true, patterns: "*.txt"}
      wildcards: {recurse: true, patterns: "?.txt,[yz]", excludes: "y*"}
      expressions: {recurse: true, patterns: [x, 'y\.t'], use_regex: true}
      empty_pattern: {patterns: ""}
      large: {recurse: true, size: 1k}
      small: {recurse: true, size: "-5"}
      old: {recurse: true, age: 1w}
      young: {recurse: true, age: -1D}
      exact_mode: {recurse: true, mode: u=rw}
      some_bits: {recurse: true, mode: "0044", exact_mode: false}
      line_start: {recurse: true, contains: "ell"}
      later_line: {recurse: true, contains: "w.*d$"}
      whole_text: {recurse: true, contains: 'o\nw', read_whole_file: true}
      limited: {recurse: true, limit: 1}
  tasks:
    - shell: |
        mkdir -p .hidden a/b/c
        printf 'hello\nworld\n' > x.txt; seq 1000 > a/b/c/large; touch .dot .hidden/inside a/y.txt a/b/z
        ln -s x.txt link; ln -s a folder-link; ln -s nowhere dangling
        chmod 600 a/y.txt; touch -d @1000000000 a/b/z
      args: {chdir: "{{ out }}"}
    - {stat: {path: "{{ out }}/{{ item }}", get_mime: false}, loop: [x.txt, a, link, dangling, never], register: described}
    - {stat: {path: "{{ out }}/{{ item }}", follow: true, mime: false, attr: false, checksum: sha256}, loop: [link, dangling], register: followed}
    - find: "{{ {'paths': out} | combine(searches[item]) }}"
      loop: "{{ searches | list }}"
      register: searched
    - set_fact: {found: "{{ found | default({}) | combine({item.item: [item.examined, item.msg] + names}) }}"}
      vars: {names: "{{ item.files | map(attribute='path') | sort }}"}
      loop: "{{ searched.results }}"
      loop_control: {label: "{{ item.item }}"}
    - {find: {paths: "{{ out }}/a//b/../", get_checksum: true, checksum_algorithm: md5}, register: in_full}
    - {find: {paths: "{{ out }}/x.txt,{{ out }}/never"}, register: no_folder}
    - {find: {paths: "{{ out }}", age: soon}, register: bad_age, ignore_errors: true}
    - {find: {paths: "{{ out }}", limit: 0}, register: bad_limit, ignore_errors: true}
