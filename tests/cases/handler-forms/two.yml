- name: inner
  set_fact: {log: "{{ log + ['included'] }}"}
