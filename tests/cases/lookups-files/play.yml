- hosts: all
  gather_facts: false
  roles: [r]
  tasks:
    - set_fact:
        stripped: "{{ [lookup('file', 'a.txt', lstrip=true), lookup('file', 'a.txt', rstrip=false), lookup('unvault', 'b.txt')] }}"
        globs: "{{ [q('fileglob', 'files/*.txt') | sort, q('fileglob', 't*.txt'), q('fileglob', 'no/*'), lookup('fileglob', '*.no')] }}"
        found:
          - "{{ lookup('first_found', 'no', 'b.txt', 'a.txt') }}"
          - "{{ lookup('first_found', {'files': 'no,both.yml', 'paths': 'no:vars'}) }}"
          - "{{ lookup('first_found', files=['a.txt', 'both.yml'], paths=['vars', 'files']) }}"
          - "{{ lookup('first_found', ['both.yml'], paths=['templates']) }}"
          - "{{ lookup('first_found', ['no,top.txt'], errors='ignore') }}"
          - "{{ lookup('first_found', {'files': ['no'], 'skip': true}) }}"
          - "{{ lookup('first_found', 'no', errors='ignore') }}"
          - "{{ lookup('first_found', 'vars') }}"
        cells:
          - "{{ lookup('csvfile', 'tab') }}"
          - "{{ lookup('csvfile', 'key file=table.csv delimiter=,') }}"
          - "{{ lookup('csvfile', 'two words', file='table.csv', delimiter=',', col=2) }}"
          - "{{ lookup('csvfile', '4 file=table.csv delimiter=, keycol=2') }}"
          - "{{ lookup('csvfile', 'no file=table.csv delimiter=, default=d') }}"
          - "{{ q('csvfile', 'no') }}"
        keys:
          - "{{ lookup('ini', 'user', 'home', 'long', 'shared', file='conf.ini') }}"
          - "{{ lookup('ini', 'a.x section=other section file=conf.ini') }}"
          - "{{ q('ini', 'a.*', section='other section', file='conf.ini', re=true) }}"
          - "{{ lookup('ini', 'user.name type=properties file=conf.properties') }}"
          - "{{ lookup('ini', 'no file=conf.ini default=d') }}"
          - "{{ lookup('ini', 'user', file='conf.ini', case_sensitive=true) }}"
          - "{{ lookup('ini', 'home', file='conf.ini', interpolation=false) }}"
          - "{{ lookup('ini', 'user', file='conf.ini', section='no', errors='ignore') }}"
        passwords:
          - "{{ lookup('password', 'files/stored') }}"
          - "{{ lookup('password', '/dev/null', seed='s') }}"
          - "{{ lookup('password', '/dev/null length=30 chars=digits,,,x,punctuation seed=t') }}"
          - "{{ lookup('password', out ~ '/new/one two', chars=['hexdigits', '_'], length=8, seed='u') }}"
          - "{{ lookup('password', out ~ '/new/one two') }}"
          - "{{ lookup('password', '/dev/null') | length }}"
        rendered: "{{ lookup('template', 'about.j2', template_vars={'more': 1}) }}"
    - {include_vars: "{{ item }}", with_first_found: ["{{ nowhere }}.yml", both.yml], register: for_vars}
    - {template: {src: "{{ item }}", dest: "{{ out }}/t"}, with_first_found: [{files: [both.yml]}]}
    - {debug: {msg: x}, with_first_found: [both.yml], register: for_others}
    - {debug: {msg: x}, with_first_found: [{files: ['no'], skip: true}], register: skipped}
    - {debug: {msg: x}, with_first_found: {files: [a.txt]}, register: bare_mapping}
    - {debug: {msg: x}, with_first_found: ['no'], register: none_found, ignore_errors: true}
    - {debug: {msg: x}, with_fileglob: [a.*, b.*], register: with_fileglob}
    - {debug: {msg: x}, with_file: [a.txt], register: with_file}
