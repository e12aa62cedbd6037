# Folders from the controller: what is made, which modes it gets, and what a second run does.
- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        mkdir -p source/empty/inner source/sub hollow existing/sub kept/sub kept/empty/inner nested/sub
        echo f > source/f; echo g > source/sub/g; echo outside > outside
        chmod 700 source/sub source/empty existing/sub; chmod 600 source/f
        ln -s f source/link; ln -s sub source/dirlink; ln -s ../outside source/away
        echo old > existing/a; echo extra > existing/extra; echo plain > plain; echo n > nested/sub/n
      args: {chdir: "{{ out }}"}
    - {copy: {src: tree, dest: "{{ out }}/whole"}, register: whole}
    - {copy: {src: tree, dest: "{{ out }}/whole"}, register: again}
    - {copy: {src: tree, dest: "{{ out }}/whole", mode: "0640"}, register: file_modes}
    - {copy: {src: tree, dest: "{{ out }}/whole", directory_mode: "0711"}, register: folder_modes}
    - {copy: {src: tree/, dest: "{{ out }}/x/y/inside", mode: "0600", directory_mode: "0750"}, register: inside}
    - {copy: {src: tree/, dest: "{{ out }}/preserved", mode: preserve}, register: preserved}
    - {copy: {src: tree/, dest: "{{ out }}/existing", force: false, directory_mode: "0751"}, register: unforced}
    - {copy: {src: one/, dest: "{{ out }}/single"}, register: single}
    - {copy: {src: one/, dest: "{{ out }}/single"}, register: single_again}
    - {copy: {src: "{{ out }}/source/", dest: "{{ out }}/default", directory_mode: "0750"}, register: default}
    - {copy: {src: "{{ out }}/source/", dest: "{{ out }}/followed", local_follow: true, mode: preserve}, register: followed}
    - {copy: {src: "{{ out }}/source/", dest: "{{ out }}/links", local_follow: false, mode: "0640"}, register: links}
    - {copy: {src: "{{ out }}/source/", dest: "{{ out }}/links", local_follow: false, mode: "0640"}, register: links_again}
    - {copy: {src: "{{ out }}/source/", dest: "{{ out }}/kept", directory_mode: "0750"}, register: existing_folders}
    - {copy: {src: "{{ out }}/nested", dest: "{{ out }}/deep"}, register: single_nested}
    - {copy: {src: "{{ out }}/hollow", dest: "{{ out }}/hollow1"}, register: hollow}
    - {copy: {src: "{{ out }}/hollow/", dest: "{{ out }}/hollow2"}, register: hollow_inside}
    - check_mode: true
      block:
        - {copy: {src: tree, dest: "{{ out }}/dry"}, register: dry_new}
        - {copy: {src: tree, dest: "{{ out }}/whole"}, register: dry_same}
        - {copy: {src: tree/, dest: "{{ out }}/existing"}, register: dry_changed, diff: true}
    - {copy: {src: tree/, dest: "{{ out }}/plain"}, register: onto_file, ignore_errors: true}
