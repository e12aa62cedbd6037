- name: late
  set_fact: {log: "{{ log + ['late'] }}"}
- name: shadowed
  set_fact: {log: "{{ log + ['late shadowed'] }}"}
