# One file at a time: where it lands, what it keeps of the old file, and what is refused.
- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        mkdir dir
        for name in kept linked hard target target2 target3; do echo old > $name; done
        echo alpha > same
        chmod 640 kept target target2 target3
        ln hard hard2
        ln -s target link; ln -s target2 followed; ln -s target3 unforced; ln -s same samelink; ln -s same samelink2
        ln -s nowhere dangling; ln -s made dangling2; ln -s dir dirlink; ln -s nowhere dangling3
      args: {chdir: "{{ out }}"}
    - {copy: {src: a.txt, dest: "{{ out }}/new"}, register: new}
    - {copy: {src: a.txt, dest: "{{ out }}/new"}, register: again}
    - {copy: {src: a.txt, dest: "{{ out }}/new", mode: "0600"}, register: mode_only}
    - {copy: {src: a.txt, dest: "{{ out }}/kept"}, register: keeps_mode, diff: true}
    - {copy: {src: a.txt, dest: "{{ out }}/hard"}, register: breaks_hard_link}
    - {copy: {src: a.txt, dest: "{{ out }}/symbolic", mode: "u+x,o="}, register: symbolic}
    - {copy: {src: run.sh, dest: "{{ out }}/preserved", mode: preserve}, register: preserved}
    - {copy: {src: run.sh, dest: "{{ out }}/unpreserved"}, register: unpreserved}
    - {copy: {src: run.sh, dest: "{{ out }}/unpreserved", mode: preserve}, register: preserved_later}
    - {copy: {content: x, dest: "{{ out }}/inline", mode: preserve}, register: preserved_inline}
    - {copy: {content: "", dest: "{{ out }}/empty"}, register: empty}
    - {copy: {src: a.txt, dest: "{{ out }}/dir"}, register: into_folder}
    - {copy: {src: a.txt, dest: "{{ out }}/dir/"}, register: into_folder_again}
    - {copy: {src: run.sh, dest: "{{ out }}/dirlink"}, register: into_linked_folder}
    - {copy: {src: a.txt, dest: "{{ out }}/p/q/", mode: "0600", directory_mode: "0750"}, register: parents}
    - {copy: {src: a.txt, dest: "{{ out }}/r/s/", mode: "0600"}, register: plain_parents}
    - {copy: {content: other, dest: "{{ out }}/new", force: false, mode: "0666"}, register: unforced}
    - {copy: {src: run.sh, dest: "{{ out }}/dir", force: false}, register: unforced_in_folder}
    - {copy: {content: other, dest: "{{ out }}/forced", force: false}, register: unforced_new}
    - {copy: {src: a.txt, dest: "{{ out }}/link"}, register: replaces_link}
    - {copy: {src: a.txt, dest: "{{ out }}/samelink"}, register: replaces_equal_link}
    - {copy: {src: a.txt, dest: "{{ out }}/samelink2", follow: true, mode: "0600"}, register: follows_equal}
    - {copy: {src: a.txt, dest: "{{ out }}/followed", follow: true}, register: follows}
    - {copy: {src: a.txt, dest: "{{ out }}/unforced", force: false}, register: unforced_link}
    - {copy: {src: a.txt, dest: "{{ out }}/dangling"}, register: replaces_dangling}
    - {copy: {src: a.txt, dest: "{{ out }}/dangling2", follow: true}, register: follows_dangling}
    - {copy: {src: a.txt, dest: "{{ out }}/dangling3", force: false}, register: unforced_dangling}
    - {copy: {src: a.txt, dest: "{{ out }}/valid.conf", validate: "grep -q alpha %s"}, register: valid}
    - {copy: {src: a.txt, dest: "{{ out }}/valid.conf", validate: "false %s"}, register: not_validated_again}
    - copy: {src: a.txt, dest: "{{ out }}/named.conf", validate: "sh -c 'echo \"${1##*.} 100%%\" > {{ out }}/seen' - %s"}
    - {copy: {src: run.sh, dest: "{{ out }}/runs", mode: "0700", validate: "%s"}, register: validated_by_running}
    - copy: {src: a.txt, dest: "{{ out }}/summed", checksum: d046cd9b7ffb7661e449683313d41f6fc33e3130}
    - {copy: {content: "newer\n", dest: "{{ out }}/kept", backup: true}, register: backed_up}
    - assert: {that: ["lookup('file', backed_up.backup_file) == 'alpha'"]}
    - command: {argv: [mv, "{{ backed_up.backup_file }}", "{{ out }}/backup"]}
    - {copy: {content: x, dest: "{{ out }}/first", backup: true}, register: nothing_to_back_up}
    - check_mode: true
      block:
        - {copy: {src: a.txt, dest: "{{ out }}/dry"}, register: dry_new, diff: true}
        - {copy: {src: a.txt, dest: "{{ out }}/kept", backup: true}, register: dry_changed, diff: true}
        - {copy: {src: a.txt, dest: "{{ out }}/new"}, register: dry_same}
        - {copy: {src: a.txt, dest: "{{ out }}/new", mode: "0640"}, register: dry_mode}
        - {copy: {src: a.txt, dest: "{{ out }}/no/parent"}, register: dry_no_parent}
        - {copy: {src: a.txt, dest: "{{ out }}/dry", owner: no-such-user}, register: dry_owner}
    - ignore_errors: true
      block:
        - {copy: {src: a.txt, dest: "{{ out }}/no/parent"}, register: no_parent}
        - {copy: {src: a.txt, dest: "{{ out }}/new/below"}, register: parent_is_file}
        - {copy: {content: x, dest: "{{ out }}/dir"}, register: content_into_folder}
        - {copy: {content: x, dest: "{{ out }}/slash/"}, register: content_with_slash}
        - {copy: {content: x, dest: "{{ out }}/new", validate: "sh -c 'echo no >&2; exit 3' %s"}, register: invalid}
        - {copy: {content: x, dest: "{{ out }}/new", validate: "true"}, register: no_placeholder}
        - {copy: {src: a.txt, dest: "{{ out }}/missummed", checksum: "00"}, register: wrong_checksum}
        - {copy: {src: a.txt, dest: "{{ out }}/new", owner: no-such-user}, register: no_owner}
        - {copy: {src: a.txt, dest: "{{ out }}/new", mode: "u=q"}, register: bad_mode}
        - {copy: {src: a.txt, dest: "{{ out }}/new", mode: ""}, register: empty_mode}
        - {copy: {dest: "{{ out }}/new"}, register: no_source}
