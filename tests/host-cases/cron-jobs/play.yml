- hosts: fleet
  gather_facts: false
  ignore_errors: true
  vars:
    usual: "A=1\nB=\"2\"\n\n#Ansible: one\n* * * * * root true\n1 2 3 4 5 root stray\n#Ansible: two\n@daily root true\n\n"
    edits:
      - {name: one, job: "true"}
      - {name: one, job: "false\n", minute: 5, hour: "*/2", dom: 1, month: 2, dow: 0}
      - {name: two, job: "true", special_time: daily, disabled: true}
      - {name: three, job: stray, minute: 1, hour: 2, day: 3, month: 4, weekday: 5}
      - {name: one, state: absent}
      - {name: three, state: absent}
      - {name: A, env: true, value: 1}
      - {name: B, env: true, value: 2}
      - {name: C, env: true, value: a b}
      - {name: C, env: true, value: "", insertafter: A}
      - {name: C, env: true, value: 3, insertbefore: B}
      - {name: C, env: true, value: 3, insertbefore: Z}
      - {name: A, env: true, state: absent}
      - {name: a b, env: true, value: 3}
      - {name: one, job: "true", special_time: daily, hour: 1}
      - {name: one, job: "true", insertafter: A}
      - {name: one}
      - {text: "#Ansible: one\n* * * * * root true\n\n", name: one, state: absent}
      - {text: "#Ansible: one\n* * * * * root true", name: one, job: "true"}
      - {text: "#Ansible: one\n* * * * * root a\n#Ansible: one\n* * * * * root b\n", name: one, job: c}
      - {text: "", name: one, state: absent}
  tasks:
    - {file: {path: /srv/cron, state: directory}}
    - {copy: {dest: "/srv/cron/{{ n }}", content: "{{ item.text | default(usual) }}"}, loop: "{{ edits }}", loop_control: {index_var: n}}
    - cron: "{{ item | dict2items | rejectattr('key', 'eq', 'text') | items2dict | combine({'user': 'root', 'cron_file': '/srv/cron/' ~ n}) }}"
      loop: "{{ edits }}"
      loop_control: {index_var: n}
      register: edited
    - {cron: {name: one, job: "true", cron_file: made, user: plain}, register: created}
    - {cron: {name: two, job: "true", cron_file: made, user: plain, backup: true}, register: backed_up}
    - {cron: {name: one, job: "true", cron_file: made}, register: no_user}
    - {cron: {name: one, job: "true", cron_file: /etc/crontab, user: root}, register: system_table}
    - {cron: {name: one, state: absent, cron_file: none}, register: nothing_to_remove}
    - {cron: {name: one, job: "true", special_time: reboot}, register: dry_run, check_mode: true}
    - {cron: {name: one, job: "true", special_time: reboot}, register: own}
    - {cron: {name: one, job: "true", special_time: reboot}, register: own_again}
    - {cron: {name: one, job: "true", minute: 99}, register: bad_minute}
    - {cron: {name: one, job: "true", user: nobody-here}, register: unknown_user}
    - {cron: {name: one, state: absent, user: nobody-here}, register: unknown_user_absent}
    - {cron: {name: one, job: "true", hour: 1, user: plain}, register: other}
    - {cron: {name: V, env: true, job: x}, become: true, become_user: plain, register: unprivileged}
    - {cron: {name: one, job: "true", hour: 1, user: admin}}
    - {cron: {name: one, state: absent, user: admin}, register: emptied}
    - {shell: "for user in root plain admin; do crontab -lu $user; done; stat -c '%n %a %U %G' /var/spool/cron/crontabs/*", register: tables}
