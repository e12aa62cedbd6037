# A test host's kernel refuses every change, so this covers the files and the failures.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  vars:
    usual: "# note\n\n  a.b = 1\n; other\nc.d = 1  2\nnonsense\na.b=2\n"
    edits:
      - {name: a.b, value: 2}
      - {name: a.b, value: 1}
      - {name: c.d, value: "1 2"}
      - {name: c.d, value: " 1  2 "}
      - {key: " e.f ", val: true}
      - {name: e.f, value: "off"}
      - {name: a.b, state: absent}
      - {name: e.f, state: absent}
      - {name: e.f}
      - {name: e.f, value: ""}
  tasks:
    - {file: {path: /srv/sysctl, state: directory}}
    - {copy: {dest: "/srv/sysctl/{{ n }}", content: "{{ usual }}"}, loop: "{{ edits }}", loop_control: {index_var: n}}
    - ansible.posix.sysctl: "{{ item | combine({'reload': false, 'sysctl_file': '/srv/sysctl/' ~ n}) }}"
      loop: "{{ edits }}"
      loop_control: {index_var: n}
      register: edited
    - {file: {src: "0", dest: /srv/sysctl/link, state: link}}
    - {sysctl: {name: g.h, value: 1, sysctl_file: /srv/sysctl/link, reload: false}, register: linked}
    - {sysctl: {name: no.such, value: 1, sysctl_file: /srv/sysctl/a}, register: unknown}
    - {sysctl: {name: no.such, value: 1, sysctl_file: /srv/sysctl/a}, register: unknown_again}
    - {sysctl: {name: no.such, value: 1, sysctl_file: /srv/sysctl/b, ignoreerrors: true}, register: ignored}
    - {sysctl: {name: no.such, value: 1, sysctl_file: /srv/sysctl/b, ignoreerrors: true}, register: ignored_again}
    - {sysctl: {name: no.such, value: 1, sysctl_file: /srv/sysctl/b, ignoreerrors: true, sysctl_set: true}, register: ignored_set}
    - {sysctl: {name: no.such, value: 1, sysctl_file: /srv/sysctl/c, sysctl_set: true, reload: false}, register: unknown_set}
    - {sysctl: {name: kernel.ostype, value: Other, sysctl_file: /srv/sysctl/d}, register: dry_run, check_mode: true}
    - {sysctl: {name: kernel.ostype, value: Other, sysctl_file: /srv/sysctl/d}, register: refused}
    - {sysctl: {name: kernel.ostype, value: Other, sysctl_file: /srv/sysctl/d}, register: refused_again}
    - {sysctl: {name: kernel.ostype, value: Other, sysctl_file: /srv/sysctl/e, sysctl_set: true, reload: false}, register: set_refused}
    - {sysctl: {name: kernel.ostype, value: Other, sysctl_file: /srv/sysctl/f, ignoreerrors: true}, register: refusal_ignored}
    - {sysctl: {name: kernel.ostype, value: Linux, sysctl_file: /srv/sysctl/g, sysctl_set: true, reload: false}, register: already_live}
    - {sysctl: {name: kernel.ostype, value: Linux, sysctl_file: /srv/sysctl/g, sysctl_set: true}, register: converged}
    - {sysctl: {name: kernel.ostype, state: absent, sysctl_file: /srv/sysctl/g, sysctl_set: true}, register: removed}
    - {sysctl: {name: a.b, value: 1, sysctl_file: /srv/sysctl/no/folder, reload: false}, register: no_folder}
