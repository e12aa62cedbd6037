- name: Send clients to the group that `to` names
  hosts: front
  become: true
  gather_facts: false
  vars:
    upstream: "{{ hostvars[groups[to][0]].address }}:8080"
  tasks:
    - name: Make sure that it answers
      ansible.builtin.uri:
        url: "http://{{ upstream }}/"

    - name: Point the proxy at it
      ansible.builtin.copy:
        dest: /etc/default/front
        content: "UPSTREAM={{ upstream }}\n"
        mode: "0644"
      notify: Restart the proxy

  handlers:
    - name: Restart the proxy
      ansible.builtin.systemd_service: {name: front.service, state: restarted}
