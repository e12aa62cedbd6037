# Over SSH these two run on a terminal: one stream, with CRLF. A script needs no executable /tmp.
- hosts: fleet
  gather_facts: false
  tasks:
    - {raw: "echo ${BASH_VERSION:+login shell}; echo err >&2; pwd", register: as_root}
    - {raw: "echo ${BASH_VERSION:-sh}; id -un", become: true, become_user: admin, register: as_other}
    - command: mount -o remount,bind,noexec /tmp
    - {script: show.sh a "b c", register: scripted}
    - {script: show.sh fail, remote_user: plain, register: exited, ignore_errors: true}
    - {script: show.sh, remote_user: admin, become: true, register: through_sudo}
    - {script: show.sh creates=.bashrc, register: from_home}
    - {command: find /tmp -name show.sh, register: left_behind}
