- hosts: all
  gather_facts: false
  vars: {log: []}
  tasks:
    - name: One change notifies for every item that ran
      debug:
      loop: [a, b, c]
      when: item != 'c'
      changed_when: item == 'a'
      notify: "restart {{ item }}"
    - name: The last item is skipped and lacks the key
      copy: {content: x, dest: "{{ out }}/{{ item.file }}", mode: "0644"}
      loop: [{file: one, unit: d}, {file: two, unit: e}, {file: three}]
      when: item.unit is defined
      notify: "restart {{ item.unit }}"
    - name: Lists, of which the last is empty
      debug:
      loop: [[restart f], []]
      changed_when: true
      notify: "{{ item }}"
    - name: Nothing changes
      debug:
      loop: [g]
      notify: "restart {{ item }}"
  handlers:
    - {name: restart a, set_fact: {log: "{{ log + ['a'] }}"}}
    - {name: restart b, set_fact: {log: "{{ log + ['b'] }}"}}
    - {name: restart c, set_fact: {log: "{{ log + ['c'] }}"}}
    - {name: restart d, set_fact: {log: "{{ log + ['d'] }}"}}
    - {name: restart e, set_fact: {log: "{{ log + ['e'] }}"}}
    - {name: restart f, set_fact: {log: "{{ log + ['f'] }}"}}
    - {name: restart g, set_fact: {log: "{{ log + ['g'] }}"}}
