# file: symbolic and hard links, and what may be in their way.
- hosts: all
  gather_facts: false
  tasks:
    - shell: mkdir empty full into; for name in source other file file2 full/entry; do echo $name > $name; done
      args: {chdir: "{{ out }}"}
    - {file: {path: "{{ out }}/link", src: source, state: link}, register: made}
    - {file: {path: "{{ out }}/link", src: source, state: link}, register: again}
    - {file: {path: "{{ out }}/link", src: other}, register: moved}
    - {file: {path: "{{ out }}/link", mode: "0600"}, register: mode_behind}
    - {file: {path: "{{ out }}/link", state: link, mode: "0640", follow: false}, register: no_mode_of_its_own}
    - {file: {path: "{{ out }}/link", state: file}, register: as_file}
    - {file: {path: "{{ out }}/slash", src: "{{ item }}", state: link}, loop: [full, full/], register: slash_counts}
    - {file: {path: "{{ out }}/early", src: later, state: link, force: true}, register: dangling}
    - {file: {path: "{{ out }}/{{ item }}", src: source, state: link, force: true}, loop: [file, empty], register: forced}
    - {file: {path: "{{ out }}/hard", src: "{{ out }}/source", state: hard, mode: "0640"}, register: hard}
    - {file: {path: "{{ out }}/hard", src: "{{ out }}/source", state: hard}, register: hard_again}
    - {file: {path: "{{ out }}/hard"}, register: hard_from_host}
    - {file: {path: "{{ out }}/into", src: "{{ out }}/other", state: hard}, register: hard_into_folder}
    - check_mode: true
      block:
        - {file: {path: "{{ out }}/dry", src: source, state: link}, register: dry}
        - {file: {path: "{{ out }}/link", src: source, state: link}, register: dry_move}
        - {file: {path: "{{ out }}/dry", src: "{{ out }}/source", state: hard}, register: dry_hard}
    - ignore_errors: true
      block:
        - {file: {path: "{{ out }}/x", src: later, state: link}, register: no_target}
        - {file: {path: "{{ out }}/x", state: link}, register: no_src}
        - {file: {path: "{{ out }}/file2", src: source, state: link}, register: file_in_the_way}
        - {file: {path: "{{ out }}/full", src: source, state: link, force: true}, register: folder_in_the_way}
        - {file: {path: "{{ out }}/link", state: file, follow: false}, register: not_a_file}
        - {file: {path: "{{ out }}/x", src: "{{ out }}/later", state: hard}, register: no_hard_source}
        - {file: {path: "{{ out }}/file2", src: "{{ out }}/source", state: hard}, register: hard_onto_file}
        - {file: {path: "{{ out }}/hard", src: "{{ out }}/other", state: hard}, register: hard_onto_hard}
    - {file: {path: "{{ out }}/file2", src: "{{ out }}/source", state: hard, force: true}, register: hard_forced}
