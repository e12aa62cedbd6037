# Groups, and users with their ids, groups, passwords and limits.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  vars:
    hash: $y$j9T$salt$first
  tasks:
    - {group: {name: one}, check_mode: true, register: group_dry_run}
    - {group: {name: one}, register: group_added}
    - {group: {name: one, system: true}, register: group_again}
    - {group: {name: one, gid: 3000}, check_mode: true, register: gid_dry_run}
    - {group: {name: one, gid: 3000}, register: renumbered}
    - {group: {name: twin, gid: 3000}, register: gid_taken}
    - {group: {name: twin, gid: 3000, non_unique: true}, register: gid_shared}
    - {group: {name: twin, state: absent}, register: group_removed}
    - {group: {name: twin, state: absent}, register: group_removed_again}
    - {group: {name: two, gid_min: 4500, gid_max: 4600}, register: in_range}
    - {group: {name: plain, state: absent}, register: still_primary}

    - {user: {name: ops, groups: nonesuch}, check_mode: true, register: dry_run}
    - {user: {name: ops, groups: nonesuch}, register: unknown_group}
    - {user: {name: ops, expires: -1, password_expire_account_disable: 4}, register: added}
    - {user: {user: ops, shell: /bin/bash}, check_mode: true, register: shell_dry_run}
    - {user: {name: ops, shell: /bin/bash, comment: -r é, uid: 2500, group: one, groups: "two, users"}, register: modified}
    - {user: {name: ops, comment: -r é, group: "3000", groups: ["100", two]}, register: modified_again}
    - {user: {name: ops, groups: [adm, one], append: true}, register: appended}
    - {user: {name: ops, groups: two, append: true}, register: appended_again}
    - {user: {name: ops, groups: ""}, register: no_groups}
    - {user: {name: ops, group: nonesuch}, register: unknown_primary}

    - {user: {name: ops, password: "{{ hash }}"}, register: password}
    - {user: {name: ops, password: "{{ hash }}", password_lock: true}, register: locked}
    - {user: {name: ops, password: "{{ hash }}"}, register: stays_locked}
    - {user: {name: ops, password: $y$j9T$salt$second, update_password: on_create}, register: on_create}
    - {user: {name: ops, password_lock: false}, register: unlocked}
    - {user: {name: ops, expires: 2000000000, password_expire_max: 30, password_expire_warn: 3}, register: limited}
    - {user: {name: ops, expires: 2000000001, password_expire_max: 30, password_expire_min: 0}, register: limited_again}

    - user:
        name: service
        system: true
        createhome: false
        groups: [adm]
        password: "{{ hash }}"
        password_lock: true
        login_class: ignored
      register: system_user
    - {user: {name: two, password: "", uid_min: 4000, uid_max: 4100, expires: 0}, register: named_like_a_group}
    - {user: {name: twin, uid: 2500}, register: uid_taken}
    - {user: {name: twin, uid: 2500, non_unique: true}, register: uid_shared}
    - {user: {name: "bad:name"}, register: bad_name}
    - {user: {name: twin, state: absent}, check_mode: true, register: removal_dry_run}
    - {user: {name: twin, state: absent, remove: true}, register: removed}
    - {user: {name: twin, state: absent}, register: removed_again}
    - {user: {name: plain, shell: /bin/bash}, remote_user: plain, register: unprivileged}
    - {user: {name: plain, shell: /bin/sh}, remote_user: plain, register: denied}

    - {shell: "grep -E '^(ops|service|two):' /etc/shadow | cut -d: -f1,2,4-", register: shadow}
    - set_fact: {messages: "{{ [gid_taken, still_primary, unknown_group, uid_taken] | map(attribute='msg') }}"}
