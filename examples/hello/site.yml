# Builds a small site in ./out on this machine. It needs no root and no other host.
- name: Publish a status page
  hosts: localhost
  vars:
    site: "{{ playbook_dir }}/out"
    services: {web: 8080, api: 8081}
  tasks:
    - name: Create the folder
      ansible.builtin.file:
        path: "{{ site }}"
        state: directory
        mode: "0755"
    - name: Write the page
      ansible.builtin.template:
        src: index.html.j2
        dest: "{{ site }}/index.html"
        mode: "0644"
      notify: Announce
    - name: List the ports
      ansible.builtin.lineinfile:
        path: "{{ site }}/ports.conf"
        regexp: "^{{ item.key }} "
        line: "{{ item.key }} {{ item.value }}"
        create: true
        mode: "0644"
      loop: "{{ services | dict2items }}"
      loop_control:
        label: "{{ item.key }}"
  handlers:
    - name: Announce
      ansible.builtin.debug:
        msg: "Open {{ site }}/index.html"
