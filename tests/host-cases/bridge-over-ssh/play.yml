- hosts: fleet
  gather_facts: false
  remote_user: admin
  tasks:
    - whoami:
      register: as_login
    - whoami:
      become: true
      environment: {COLOR: blue}
      register: as_root
    - whoami:
      become: true
      become_user: nobody
      register: as_nobody
    - there_and_back:
      become: true
      register: transferred
    - community.general.filesize: {path: "/srv/{{ inventory_hostname }}", size: 4B, mode: "0640"}
      become: true
      delegate_to: h1
    - name: Stand in for iptables, which has no rule
      copy: {dest: /usr/local/sbin/iptables, content: "#!/bin/sh\n[ $1 = --version ] && echo iptables v1.8.9\n", mode: "0755"}
      become: true
    - iptables: {chain: INPUT, protocol: tcp, destination_port: "22", jump: ACCEPT}
      become: true
      check_mode: true
      register: rule
