- hosts: fleet
  gather_facts: false
  ignore_errors: true
  vars:
    a: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIP04OQuBIRz9hIOLLo4apDbNGmvws4EccL0Rq8EuxGjh
    b: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINLl6W+B6PDjuSmZPlYwNdR2mpDWaIz/BHv/7MlAZ28Q
    c: ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBHYLFAgc6ic5A2+mfVAzXUAWpikl8vsavG9/ogt6ZUNjZGel7TpOQsLndZf/XLTBfZqBlzP+26wRSaxa/mdqJRQ=
    usual: "# note\n\nno-pty,command=\"a, b\"  {{ a }} one  two\nnonsense\n{{ b }}\n# {{ c }} off\n"
    edits:
      - {key: "{{ c }} new"}
      - {key: "{{ b }}"}
      - {key: "{{ b }} named"}
      - {key: "{{ b }} named", comment: other}
      - {key: "{{ a }} one two", key_options: 'command="a, b",no-pty'}
      - {key: "{{ a }} one two"}
      - {key: "{{ a }}", key_options: 'no-pty,command="a, b"'}
      - {key: "restrict {{ c }}", key_options: 'from="10.0.0.1",permitopen="a:1",no-pty,permitopen="b:2"'}
      - {key: "# skipped\n{{ c }}\n\n{{ b }}\n", exclusive: true}
      - {key: "{{ b }}", exclusive: true}
      - {key: "", exclusive: true}
      - {key: "{{ b }}", state: absent}
      - {key: "{{ a }}", state: absent}
      - {key: "{{ c }}", state: absent, exclusive: true}
      - {key: "file:///srv/keys/source"}
      - {key: "nonsense here"}
  tasks:
    - {file: {path: /srv/keys, state: directory}}
    - {copy: {dest: /srv/keys/source, content: "{{ c }} from a file\n"}}
    - {copy: {dest: "/srv/keys/{{ n }}", content: "{{ usual }}"}, loop: "{{ edits }}", loop_control: {index_var: n}}
    - ansible.posix.authorized_key: "{{ item | combine({'user': 'plain', 'manage_dir': false, 'path': '/srv/keys/' ~ n}) }}"
      loop: "{{ edits }}"
      loop_control: {index_var: n}
      register: edited
    - {user: {name: "{{ item }}", home: "/srv/{{ item }}"}, loop: [u, v]}
    - {authorized_key: {user: u, key: "{{ a }}"}, register: dry_run, check_mode: true}
    - {authorized_key: {user: u, key: "{{ a }}"}, register: created}
    - {shell: chmod 755 /srv/u/.ssh /srv/u/.ssh/*}
    - {authorized_key: {user: u, key: "{{ a }}"}, register: again}
    - {authorized_key: {user: v, key: "{{ a }}", state: absent}, register: nothing_to_remove}
    - {authorized_key: {user: v, key: "{{ a }}", path: /srv/keys/made/keys}, register: elsewhere}
    - {authorized_key: {user: v, key: "{{ a }}", path: /srv/keys/un/managed/keys, manage_dir: false}, register: unmanaged}
    - {file: {src: "{{ item }}", dest: "/srv/keys/link{{ item }}", state: link}, loop: ["0", "1"]}
    - {authorized_key: {user: v, key: "{{ b }} x", path: /srv/keys/link0, manage_dir: false}, register: link_replaced}
    - {authorized_key: {user: v, key: "{{ b }} x", path: /srv/keys/link1, manage_dir: false, follow: true}, register: link_followed}
    - {authorized_key: {user: nobody-here, key: "{{ a }}"}, register: no_user}
    - {authorized_key: {user: nobody-here, key: "{{ a }}"}, register: no_user_dry, check_mode: true}
    - {authorized_key: {user: nobody-here, key: "{{ a }}", path: /srv/keys/x}, register: no_user_path_dry, check_mode: true}
