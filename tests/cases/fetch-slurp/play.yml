# Reading files back: fetch, slurp, and the temporary files that often go with them.
- hosts: all
  gather_facts: false
  tasks:
    - shell: printf 'a\377\r\n' > binary; printf 'é\n' > text; touch empty; mkdir dir; ln -s text link
      args: {chdir: "{{ out }}"}
    - {slurp: {src: "{{ out }}/{{ item }}"}, loop: [binary, text, empty, link], register: slurped}
    - {slurp: {path: "{{ out }}/text"}, check_mode: true, register: dry_slurp}
    - {fetch: {src: "{{ out }}/binary", dest: "{{ out }}/flat", flat: true}, register: flat}
    - {fetch: {src: "{{ out }}/binary", dest: "{{ out }}/flat", flat: true}, register: again}
    - {fetch: {src: "{{ out }}/link", dest: "{{ out }}/into/", flat: true}, register: into}
    - {fetch: {src: "{{ out }}/empty", dest: "{{ out }}/into/", flat: true}, register: empty}
    - {fetch: {src: "{{ out }}/text", dest: "{{ out }}/dry", flat: true}, register: dry, check_mode: true}
    - {fetch: {src: "{{ out }}/none", dest: "{{ out }}/x", fail_on_missing: false}, register: forgiven}
    - {fetch: {src: "{{ out }}/dir", dest: "{{ out }}/x", fail_on_missing: false}, register: forgiven_folder}
    - ignore_errors: true
      block:
        - {slurp: {src: "{{ out }}/none"}, register: slurp_missing}
        - {slurp: {src: "{{ out }}/dir"}, register: slurp_folder}
        - {fetch: {src: "{{ out }}/none", dest: "{{ out }}/x"}, register: fetch_missing}
        - {fetch: {src: "{{ out }}/dir", dest: "{{ out }}/x"}, register: fetch_folder}
    - {tempfile: {path: "{{ out }}"}, register: dry_temporary, check_mode: true}
