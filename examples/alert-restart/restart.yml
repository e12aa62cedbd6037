- name: Restart a service
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Restart the service of the alert
      ansible.builtin.systemd_service:
        name: "{{ ansible_eda.event.alert.labels.service }}"
        state: restarted
