- set_fact: {log: "{{ log + ['before'] }}"}
- block:
    - name: the start
      set_fact: {log: "{{ log + ['start'] }}"}
  always:
    - set_fact: {log: "{{ log + ['always'] }}"}
