- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - {wait_for_connection: , register: connected}
    - {wait_for_connection: , check_mode: true, register: connection_checked}
    - {wait_for: {timeout: 1}, register: slept}
    - {wait_for: {port: 22, host: h1, search_regex: '(SSH)-(\d)'}, register: banner}
    - {wait_for: {port: 23, state: stopped}, register: closed}
    - {wait_for: {port: 23, state: drained}, register: drained}
    - {wait_for: {port: 22, host: 0.0.0.0, state: drained, exclude_hosts: [controller]}, register: excluded}
    - {wait_for: {path: /etc/hostname, search_regex: '^(?P<letter>h)(\d)$'}, register: text}
    - {wait_for: {path: /nowhere, state: absent}, register: gone}
    - {wait_for: {port: 23}, check_mode: true, register: checked}
    - wait_for: "{{ item | combine({'timeout': 1}) }}"
      loop:
        - {port: 23}
        - {port: 22, search_regex: never}
        - {port: 22, host: 0.0.0.0, state: drained}
        - {path: /nowhere, msg: Own words}
      register: late
    - set_fact:
        messages: "{{ late.results | map(attribute='msg') }}"
    - {shell: sleep 1; touch /srv/later, async: 30, poll: 0}
    - {wait_for: {path: /srv/later}}
    - {file: {path: /srv/later, state: absent}, register: seen_after_the_wait}
