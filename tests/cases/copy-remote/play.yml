# remote_src: the source is a file or a folder on the host.
- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        mkdir -p source/empty source/sub dir existing
        echo f > source/f; echo g > source/sub/g; echo old > existing/g; chmod 755 existing/g; echo extra > existing/extra
        chmod 750 source source/sub; chmod 600 source/f; chmod 755 source/sub/g
        ln -s f source/link; ln -s sub source/dirlink
      args: {chdir: "{{ out }}"}
    - {copy: {remote_src: true, src: "{{ out }}/source/f", dest: "{{ out }}/one"}, register: new}
    - {copy: {remote_src: true, src: "{{ out }}/source/f", dest: "{{ out }}/one"}, register: again}
    - {copy: {remote_src: true, src: "{{ out }}/source/f", dest: "{{ out }}/one", mode: preserve}, register: preserved}
    - {copy: {remote_src: true, src: "{{ out }}/source/sub/g", dest: "{{ out }}/one", force: false}, register: unforced}
    - {copy: {remote_src: true, src: "{{ out }}/source/link", dest: "{{ out }}/dir"}, register: through_link}
    - {copy: {remote_src: true, src: "{{ out }}/source/f", dest: "{{ out }}/p/q/"}, register: parents}
    - {copy: {remote_src: true, src: "{{ out }}/source", dest: "{{ out }}/whole"}, register: whole}
    - {copy: {remote_src: true, src: "{{ out }}/source", dest: "{{ out }}/whole"}, register: whole_again}
    - {copy: {remote_src: true, src: "{{ out }}/source/", dest: "{{ out }}/inside", mode: "0700"}, register: inside}
    - {copy: {remote_src: true, src: "{{ out }}/source/", dest: "{{ out }}/followed", local_follow: true}, register: followed}
    - {copy: {remote_src: true, src: "{{ out }}/source/sub/", dest: "{{ out }}/existing"}, register: merged}
    - check_mode: true
      block:
        - {copy: {remote_src: true, src: "{{ out }}/source/f", dest: "{{ out }}/dry"}, register: dry_new}
        - {copy: {remote_src: true, src: "{{ out }}/source/f", dest: "{{ out }}/one"}, register: dry_same}
        - {copy: {remote_src: true, src: "{{ out }}/source", dest: "{{ out }}/dry"}, register: dry_folder}
    - ignore_errors: true
      block:
        - {copy: {remote_src: true, src: "{{ out }}/none", dest: "{{ out }}/x"}, register: missing}
        - {copy: {remote_src: true, src: "{{ out }}/one", dest: "{{ out }}/no/x"}, register: no_parent}
