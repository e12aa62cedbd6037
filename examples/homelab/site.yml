- name: The always-on host
  hosts: always_on
  gather_facts: false
  tasks:
    - name: Install restic
      ansible.builtin.apt: {name: restic}

    - name: Make the data folder
      ansible.builtin.file: {path: "{{ data_folder }}", state: directory, mode: "0750"}

    - name: Deploy the backup's password
      ansible.builtin.copy:
        content: "{{ lookup('community.sops.sops', 'secrets/backup.sops.env') }}\n"
        dest: /etc/backup.env
        mode: "0600"

    - name: Deploy the scripts
      ansible.builtin.template: {src: "{{ item }}.j2", dest: "/usr/local/bin/{{ item }}", mode: "0755"}
      loop: [lab-restic, log-uptime]

    - name: Make the backup repository
      ansible.builtin.command: {cmd: /usr/local/bin/lab-restic init, creates: "{{ backup_repository }}/config"}

    - name: Deploy the units
      ansible.builtin.template: {src: "{{ item }}.j2", dest: "/etc/systemd/system/{{ item }}", mode: "0644"}
      loop: [backup.service, backup.timer, log-uptime.service, log-uptime.timer]
      notify: Reload systemd

    - name: Start the timers
      ansible.builtin.systemd_service: {name: "{{ item }}", state: started, enabled: true}
      loop: [backup.timer, log-uptime.timer]
  handlers:
    - name: Reload systemd
      ansible.builtin.systemd_service: {daemon_reload: true}

- name: The twin hypervisors
  hosts: hypervisors
  gather_facts: false
  tasks:
    - name: Deploy the audit script
      ansible.builtin.copy: {src: audit, dest: /usr/local/bin/audit, mode: "0755"}

- name: The resolvers
  hosts: dns
  gather_facts: false
  tasks:
    - name: Install dnsmasq
      ansible.builtin.apt: {name: dnsmasq}

    - name: Name the lab's hosts
      ansible.builtin.template: {src: lab.conf.j2, dest: /etc/dnsmasq.d/lab.conf, mode: "0644"}
      notify: Restart dnsmasq

    - name: Start dnsmasq
      ansible.builtin.systemd_service: {name: dnsmasq, state: started, enabled: true}
  handlers:
    - name: Restart dnsmasq
      ansible.builtin.systemd_service: {name: dnsmasq, state: restarted}
