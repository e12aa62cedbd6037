- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - {shell: echo $WORD, environment: {WORD: hi}, async: 60, poll: 1, register: polled}
    - {command: "false", async: 60, poll: 1, register: failing}
    - {file: {path: /srv/made, state: directory}, async: 60, poll: 1, register: module}
    - {command: id -un, become: true, become_user: plain, async: 60, poll: 1, register: other_user}
    - {debug: {msg: never}, async: 60, register: not_a_module}
    - {shell: sleep 4; touch /srv/made/overdue, async: 1, poll: 0, register: overdue}
    - {shell: "until [ -e /srv/made/go ]; do sleep 0.1; done; echo went", async: 120, poll: 0, register: started}
    - meta: reset_connection
    - {async_status: {jid: "{{ started.ansible_job_id }}"}, register: running}
    - {command: touch /srv/made/go}
    - async_status: {jid: "{{ item.ansible_job_id }}"}
      loop: ["{{ started }}", "{{ overdue }}"]
      register: ended
      until: ended.finished
      retries: 60
      delay: 1
    - {async_status: {jid: "{{ started.ansible_job_id }}", mode: cleanup}, register: erased}
    - {async_status: {jid: "{{ started.ansible_job_id }}"}, register: forgotten}
    - set_fact:
        messages: ["{{ forgotten.msg }}", "{{ ended.results[1].msg }}"]
