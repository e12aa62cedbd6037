- hosts: all
  gather_facts: false
  roles: [extras]
  vars:
    greeting: "hello {{ inventory_hostname }}"
    broken: "{{ nothing_here }}"
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  module_defaults:
    group/acme.tools.all: {a: group, b: group}
    acme.tools.ping: {b: own}
  handlers:
    - name: noted
      set_fact: {handled: true}
  tasks:
    - note: {path: "{{ out }}/a", text: one}
      environment: {COLOR: blue}
      notify: noted
      register: first
    - note: {path: "{{ out }}/a", text: "{{ item }}"}
      loop: [one, two, skipped]
      when: item != 'skipped'
      register: looped
    - note: {path: "{{ out }}/b", text: never}
      check_mode: true
      register: checked
    - blind:
      check_mode: true
      register: unchecked
    - note: {path: "{{ out }}/c"}
      ignore_errors: true
      register: failure
    - note: {path: "{{ out }}/d", text: again}
      register: retried
      until: retried is not changed
      delay: 0
    - peek: {text: "{{ first.braces }}", number: "{{ 1.5 * 2 }}", gone: "{{ omit }}", nested: {1: [é, null]}}
      register: peeked
    - set_fact: {fact_seen: "{{ last_note }}", braces_seen: "{{ first.braces }}"}

    - name: A role's module outranks the native one
      tempfile:
      register: replaced
    - name: So does one of a collection that is searched first
      ping:
      collections: [acme.tools]
      register: searched
    - ping:
      register: native
    - acme.tools.old_name: {a: task}
      register: redirected

    - expect:
        command: sh -c 'printf "Name? "; read name; echo "Hello $name"'
        responses: {Name: Ada}
      register: expected
    - community.general.read_csv: {path: "{{ out }}/a", fieldnames: [word]}
      register: table
    - name: A short name that leads to a collection
      read_csv: {path: "{{ out }}/d", fieldnames: [word]}
      register: short
