- hosts: all
  gather_facts: false
  ignore_errors: true
  vars:
    a: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIP04OQuBIRz9hIOLLo4apDbNGmvws4EccL0Rq8EuxGjh
    b: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINLl6W+B6PDjuSmZPlYwNdR2mpDWaIz/BHv/7MlAZ28Q
    c: ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBHYLFAgc6ic5A2+mfVAzXUAWpikl8vsavG9/ogt6ZUNjZGel7TpOQsLndZf/XLTBfZqBlzP+26wRSaxa/mdqJRQ=
    usual: "# note\none,10.0.0.1 {{ a }} old\none {{ c }}\n*.wild,!no.wild {{ a }}\n@cert-authority ca {{ a }}\n[one]:2222 {{ b }}\n"
    edits:
      - {name: two, key: "two {{ a }} comment"}
      - {name: One, key: "one,10.0.0.1 {{ a }}"}
      - {name: one, key: "one {{ a }}"}
      - {name: one, key: "one {{ b }}\n"}
      - {name: one, key: "one {{ c }}", hash_host: true}
      - {name: two, key: "two {{ c }}", hash_host: true}
      - {name: x.wild, key: "x.wild {{ b }}"}
      - {name: no.wild, key: "no.wild {{ a }}"}
      - {name: ca, key: "@cert-authority ca {{ b }}"}
      - {name: ca, key: "ca {{ a }}"}
      - {name: two, key: "# banner\ntwo {{ a }}\ntwo {{ c }}"}
      - {name: one, state: absent}
      - {name: one, key: "one {{ c }}", state: absent}
      - {name: one, key: "one {{ b }}", state: absent}
      - {name: "[one]:2222", state: absent}
      - {name: one, key: "@cert-authority one {{ b }}"}
      - {name: ca, key: "@cert-authority ca {{ a }}", state: absent}
      - {name: two, state: absent}
      - {name: two, key: "one {{ a }}"}
      - {name: "one,two", key: "one,two {{ a }}"}
      - {name: two}
  tasks:
    - {copy: {dest: "{{ out }}/{{ n }}", content: "{{ usual }}", mode: "0640"}, loop: "{{ edits }}", loop_control: {index_var: n}}
    - known_hosts: "{{ item | combine({'path': out ~ '/' ~ n}) }}"
      loop: "{{ edits }}"
      loop_control: {index_var: n}
      register: edited
    - {known_hosts: {path: "{{ out }}/5", name: two, key: "two {{ c }}", hash_host: true}, register: hashed_again}
    - {known_hosts: {path: "{{ out }}/5", name: two, key: "two {{ c }}"}, register: dry_run, check_mode: true}
    - {known_hosts: {path: "{{ out }}/new", name: two, key: "two {{ c }}"}, register: created}
    - {known_hosts: {path: "{{ out }}/none", name: two, state: absent}, register: nothing_to_remove}
    - {known_hosts: {path: "{{ out }}/no/folder", name: two, key: "two {{ c }}"}, register: no_folder}
    - {shell: "rm -f {{ out }}/*.old"}
