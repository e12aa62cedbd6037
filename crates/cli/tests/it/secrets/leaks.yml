# Every way for a secret to travel. `look` lists the processes whose arguments hold it.
- hosts: all
  gather_facts: false
  vars:
    out: "{{ playbook_dir }}/out"
    look: "grep -lsFf {{ playbook_dir }}/../traces /proc/[0-9]*/cmdline >>{{ playbook_dir }}/../seen"
  tasks:
    - {name: "Write {{ secret }}", copy: {dest: "{{ out }}/whole", content: "{{ secret }}"}, register: written, notify: Tell}
    - {template: {src: page.j2, dest: "{{ out }}/page"}}
    - {copy: {dest: "{{ out }}/open", content: "round {{ round }}\n"}}
    - {copy: {dest: "{{ out }}/was-secret", content: "{{ secret if round | int == 1 else 'no more' }}\n"}}
    - {lineinfile: {path: "{{ out }}/lines", line: "password={{ secret }}", create: true}}
    - {lineinfile: {path: "{{ out }}/lines", line: "round={{ round }}", regexp: ^round}}
    - {lineinfile: {path: "{{ out }}/pin", line: "pin={{ pin }}", regexp: ^pin, create: true}}
    - {blockinfile: {path: "{{ out }}/block", block: "{{ secret | b64encode }}", create: true}}
    - {community.general.ini_file: {path: "{{ out }}/ini", section: s, option: o, value: "{{ secret }}"}}
    - {copy: {dest: "{{ out }}/dropped", content: "{{ item }}"}, loop: ["{{ secret }}"], when: round | int == 1}
    - {stat: {path: "{{ out }}/whole", checksum_algorithm: sha256}, register: seen}
    - {slurp: {src: "{{ out }}/page"}, register: slurped}
    - {name: Read, command: "cat {{ out }}/whole", register: read, changed_when: false, check_mode: false, failed_when: false}
    - {shell: "base64 <{{ out }}/page", changed_when: false}
    - {debug: {msg: "{{ [written, seen, slurped, read, read.stdout | upper, secret | hash('sha1'), pin, pin | string | b64encode] }}"}}
    - {debug: {msg: "{{ hostvars[inventory_hostname] }}"}}
    - {set_fact: {kept: "{{ secret }}", echoed: "{{ read.stdout }}", number: "{{ pin }}", cacheable: true}}
    - {shell: "{{ look }}; echo {{ secret }}; echo {{ pin }} >&2", changed_when: false}
    - {raw: "{{ look }}; echo {{ secret }}", changed_when: false}
    - {shell: "{{ look }}; echo $TOKEN", environment: {TOKEN: "{{ secret }}"}, changed_when: false}
    - {debug: {msg: "{{ lookup('pipe', look ~ '; echo ' ~ secret) }}"}}
    - {bridged: {token: "{{ secret }}", look: "{{ look }}"}, environment: {TOKEN: "{{ secret }}"}, when: bridge is defined}
    - when: fail is defined
      block:
        - {debug: {msg: "{{ secret | from_json }}"}, ignore_errors: true}
        - {uri: {url: "file:{{ secret }}"}, ignore_errors: true}
        - {copy: {dest: "{{ out }}/checked", content: "{{ secret }}", validate: "sh -c 'cat %s; false'"}, ignore_errors: true}
        - {fail: {msg: "no {{ item }}"}, loop: ["{{ secret }}"]}
  handlers:
    - {name: Tell, debug: {msg: "{{ secret }}"}}
