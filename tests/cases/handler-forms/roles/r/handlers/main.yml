- name: same
  set_fact: {log: "{{ log + ['role same'] }}"}
- name: in role
  set_fact: {log: "{{ log + ['in role ' ~ role_name] }}"}
  listen: topic
