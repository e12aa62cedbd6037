- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - {reboot: , check_mode: true, register: checked}
    - {reboot: {search_paths: [/nowhere]}, register: not_found}
    - {reboot: {reboot_command: /bin/false}, register: refused}
    - {reboot: {reboot_command: "true", reboot_timeout: 2}, register: never_went_down}
    - {copy: {content: "before\n", dest: /run/until-the-reboot}}
    - {reboot: {msg: "It's time", test_command: touch /srv/tested}, register: rebooted}
    - {stat: {path: /run/until-the-reboot}, register: volatile}
    - {copy: {content: "after\n", dest: /srv/after}}
