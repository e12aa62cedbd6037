- set_fact: {log: "{{ log + [at ~ ' plain'] }}"}
- set_fact: {log: "{{ log + [at ~ ' web'] }}"}
  tags: web
