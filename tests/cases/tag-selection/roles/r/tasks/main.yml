- set_fact: {log: "{{ log + ['role'] }}"}
- set_fact: {log: "{{ log + ['role slow'] }}"}
  tags: slow
