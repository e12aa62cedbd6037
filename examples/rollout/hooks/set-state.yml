- name: Set the server's state in HAProxy to {{ state }}
  ansible.builtin.uri:
    url: http://127.0.0.1:8404/
    method: POST
    body_format: form-urlencoded
    body: {b: shop, s: "{{ inventory_hostname }}", action: "{{ state }}"}
    status_code: 303
    follow_redirects: none
  delegate_to: "{{ groups.balancer[0] }}"
  register: answer
  failed_when: answer.location | default('') is not search('st=DONE')
