- hosts: all
  gather_facts: false
  vars: {ansible_async_dir: "{{ playbook_dir }}/jobs"}
  module_defaults:
    group/acme.site.greeting: {data: from the group}
  tasks:
    - {ping: , register: grouped}

    - {nap: , async: 300, poll: 1, register: polled}
    - {nap: {seconds: 1}, async: 300, poll: 0, register: left}
    - async_status: {jid: "{{ left.ansible_job_id }}"}
      register: fetched
      until: fetched is finished
      retries: 300
      delay: 1
      changed_when: true

    - {template: {src: greek.j2, dest: "{{ out }}/greek", output_encoding: iso-8859-7}}
    - set_fact:
        sudo_flags: "{{ lookup('config', 'become_flags', plugin_type='become', plugin_name='sudo') }}"
