- hosts: all
  gather_facts: false
  order: reverse_sorted
  environment: {A: 1}
  tasks:
    - set_fact:
        listed: "{{ [ansible_play_hosts, ansible_play_hosts_all, ansible_play_batch] }}"
        variables: "{{ environment }}"
        connection_defaults: "{{ [ansible_timeout, ansible_shell_executable] }}"
      environment: {B: "{{ inventory_hostname }}"}
    - name: Only the part that is read is rendered
      set_fact:
        parts:
          - "{{ hostvars.node1.big.small.name }}"
          - "{{ hostvars['node1']['big']['small'] }}"
          - "{{ hostvars.node1.big.small['items'] }}"
          - "{{ hostvars.node1.big.small.keys() | list }}"
          - "{{ hostvars.node1.big.small.missing | default('none') }}"
- hosts: node1
  gather_facts: false
  tasks:
    - {shell: echo $PPID, register: first}
    - meta: reset_connection
    - {shell: echo $PPID, register: second}
    - set_fact: {is_new_session: "{{ first.stdout != second.stdout }}", first: null, second: null}
    - name: An item's environment sees the result of the item before
      shell: echo "$BEFORE{{ item }}"
      environment: {BEFORE: "{{ chained.stdout | default('') }}"}
      loop: [a, b, c]
      register: chained
    - name: The harness reads every variable
      set_fact: {big: null}
