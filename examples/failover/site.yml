- name: Serve the same small site from two hosts
  hosts: primary:standby
  become: true
  gather_facts: false
  tasks:
    - name: Write the page
      ansible.builtin.copy:
        dest: /srv/index.html
        content: "Served by {{ inventory_hostname }}\n"
        mode: "0644"

    - name: Write the service
      ansible.builtin.copy:
        dest: /etc/systemd/system/site.service
        content: |
          [Service]
          User=nobody
          ExecStart=/usr/bin/python3 -m http.server 8080 --directory /srv
        mode: "0644"

    - name: Start it
      ansible.builtin.systemd_service: {name: site.service, state: started, daemon_reload: true}

    - name: Wait until it listens
      ansible.builtin.wait_for: {port: 8080}

- name: Put a proxy in front of them
  hosts: front
  become: true
  gather_facts: false
  tasks:
    # After the first run the choice belongs to switch.yml.
    - name: Start with the primary
      ansible.builtin.copy:
        dest: /etc/default/front
        content: "UPSTREAM={{ hostvars[groups.primary[0]].address }}:8080\n"
        mode: "0644"
        force: false

    - name: Write the proxy's units
      ansible.builtin.copy:
        dest: "/etc/systemd/system/{{ item.key }}"
        content: "{{ item.value }}"
        mode: "0644"
      loop: "{{ units | dict2items }}"
      loop_control: {label: "{{ item.key }}"}
      vars:
        units:
          front.socket: |
            [Socket]
            ListenStream=80
          front.service: |
            [Service]
            User=nobody
            EnvironmentFile=/etc/default/front
            ExecStart=/lib/systemd/systemd-socket-proxyd ${UPSTREAM}

    - name: Open its port
      ansible.builtin.systemd_service: {name: front.socket, state: started, daemon_reload: true}
