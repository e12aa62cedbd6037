# file: folders, attributes, times and removal.
- hosts: all
  gather_facts: false
  tasks:
    - shell: |
        mkdir -p tree/sub outside doomed/sub
        touch tree/plain tree/sub/program outside/far doomed/sub/file old modes
        chmod 755 tree/sub/program
        touch -d @1000000000 old
        ln -s ../outside tree/away; ln -s ../outside doomed/away; ln -s nowhere dangling; ln -s made pointer
      args: {chdir: "{{ out }}"}
    - {file: {path: "{{ out }}/a/b//c/", state: directory, mode: "g+s,o="}, register: made}
    - {file: {path: "{{ out }}/a/b/c", state: directory, mode: "2750"}, register: again}
    - {file: {dest: "{{ out }}/a", mode: 0711}, register: state_from_host}
    - {file: {name: "{{ out }}/pointer", state: directory}, register: through_link}
    - {file: {path: "{{ out }}/tree", recurse: true, mode: "u=rwX,go=", follow: false}, register: recursed}
    - {file: {path: "{{ out }}/tree", recurse: true, mode: "u=rwX,go=", follow: false}, register: recursed_again}
    - {stat: {path: "{{ out }}/outside/far", get_mime: false}, register: not_followed}
    - {file: {path: "{{ out }}/tree", recurse: true, state: directory, mode: g+rX}, register: followed}
    - file: {path: "{{ out }}/modes", mode: "{{ item }}"}
      loop: ["644", 420, 0777, 01777, "0o600", "u+x,g=u-w", "a=rX", "+w", "ug+s", "o+t,u-s", "=", "", "0640"]
      register: modes
    - {file: {path: "{{ out }}/touched", state: touch, mode: "0600"}, register: touched}
    - {file: {path: "{{ out }}/touched", state: touch}, register: touched_again}
    - file: {path: "{{ out }}/old", state: touch, access_time: preserve, modification_time: preserve}
      register: touched_lightly
    - {file: {path: "{{ out }}/old", modification_time: "200102030405.06"}, register: dated}
    - file: {path: "{{ out }}/old", modification_time: "3 Feb 2001 4:05:06", modification_time_format: "%d %b %Y %H:%M:%S"}
      register: same_date
    - {stat: {path: "{{ out }}/old", get_checksum: false, get_mime: false}, register: old}
    - set_fact: {times: ["{{ old.stat.atime }}", "{{ '%F %T' | strftime(old.stat.mtime) }}"]}
    - check_mode: true
      block:
        - {file: {path: "{{ out }}/dry/folder", state: directory}, register: dry_folder}
        - {file: {path: "{{ out }}/dry", state: touch}, register: dry_touch}
        - {file: {path: "{{ out }}/old", mode: "0600"}, register: dry_mode}
        - {file: {path: "{{ out }}/old", state: absent}, register: dry_removal}
        - {file: {path: "{{ out }}/dry", state: directory, owner: no-such-user}, register: dry_owner}
    - {file: {path: "{{ out }}/{{ item }}", state: absent}, loop: [doomed/, dangling, never], register: removed}
    - ignore_errors: true
      block:
        - {file: {path: "{{ out }}/never", mode: "0600"}, register: missing}
        - {file: {path: "{{ out }}/tree", state: file}, register: not_a_file}
        - {file: {path: "{{ out }}/old", state: directory}, register: not_a_folder}
        - {file: {path: "{{ out }}/old", recurse: true}, register: recurse_on_file}
        - {file: {path: "{{ out }}/old", src: modes}, register: src_on_file}
        - {file: {path: "{{ out }}/old", mode: "0689"}, register: bad_mode}
        - {file: {path: "{{ out }}/old", modification_time: soon}, register: bad_time}
        - {file: {path: "{{ out }}/old", group: no-such-group}, register: no_group}
        - {file: {path: "{{ out }}/old", state: gone}, register: bad_state}
