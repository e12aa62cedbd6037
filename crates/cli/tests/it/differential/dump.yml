# The case, then one task that writes down the variables of every host, failed ones included.
- import_playbook: play.yml

- hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Dump variables for the differential harness
      tags: always
      run_once: true
      delegate_to: localhost
      check_mode: false
      diff: false
      changed_when: false
      vars:
        ansible_become: false
        ansible_connection: local
      copy:
        dest: "{{ harness_dump }}"
        content: |
          {{ inventory_hostname }}
          {% for host in (groups['all'] + ['localhost']) | unique %}
          {% for name in hostvars[host] | reject('match', harness_omits) %}
          {{ [host, name, hostvars[host][name] | default('<undefined>')] | to_json }}
          {% endfor %}
          {% endfor %}
