- hosts: node1
  gather_facts: false
  vars: {conditions: ["1 == 1", "2 == 2"], which: word, word: hello, data: {a: [1, "{{ nowhere }}"]}, merged: {a: 1}}
  environment: {OUTER: play, BOTH: play}
  module_defaults:
    debug: {msg: default}
    ansible.builtin.command: {chdir: /usr}
  tasks:
    - {debug: , register: by_default}
    - {debug: , module_defaults: {debug: {}}, register: defaults_cleared}
    - {debug: {msg: "{{ omit }}"}, register: omitted}
    - {command: pwd, register: default_folder}
    - {shell: 'echo $OUTER $BOTH $N $B; pwd', environment: {BOTH: task, N: 1, B: true}, register: environment_seen}
    - {shell: 'echo $0', vars: {ansible_shell_executable: /bin/bash}, register: other_shell}
    - {debug: {var: word}, module_defaults: {debug: {}}, register: by_name}
    - {debug: {var: "{{ which }}"}, module_defaults: {debug: {}}, register: by_template, ignore_errors: true}
    - {debug: {var: "word | upper"}, module_defaults: {debug: {}}, register: by_expression}
    - {debug: {var: "word | from_json"}, module_defaults: {debug: {}}, register: by_fault, ignore_errors: true}
    - {debug: {var: nowhere}, module_defaults: {debug: {}}, register: by_undefined}
    - {debug: {verbosity: 2}, register: too_quiet}
    - {debug: {msg: "{{ nowhere }}"}, register: undefined_message, ignore_errors: true}
    - {assert: {that: "{{ conditions }}"}, register: listed}
    - {assert: {that: ["{{ word == 'hello' }}", true], success_msg: [a, b]}, register: templated}
    - {assert: {that: [true, word == 'x'], fail_msg: wrong}, register: refuted, ignore_errors: true}
    - {assert: {that: word}, register: not_boolean, ignore_errors: true}
    - {debug: , when: [true, word == 'x'], register: skipped}
    - {debug: , when: false, loop: [1], register: skipped_loop}
    - {debug: , loop: [1, 2], no_log: true, register: hidden}
    - {set_fact: {sum: "{{ sum | default(0) + item }}"}, loop: [1, 2, 3], register: summed}
    - {set_fact: {partial: "{{ item }}"}, failed_when: item == 2, loop: [1, 2], ignore_errors: true, register: partly}
    - {set_fact: {despite: 1}, failed_when: true, ignore_errors: true}
    - {debug: , until: retried.attempts > 2, changed_when: retried.attempts == 3, retries: 5, delay: 0, register: retried}
    - {debug: , until: item == 1, retries: 1, delay: 0, loop: [1, 2], register: retried_loop, ignore_errors: true}
    - {debug: , loop: [1, 2, 3], loop_control: {break_when: item == 2}, register: broken_off}
    - {debug: , changed_when: nowhere, register: bad_condition, ignore_errors: true}
    - {set_fact: {cached: 1, cacheable: true}}
    - {set_fact: {cached_seen: "{{ ansible_facts.cached }}", text: "yes"}}
    - meta: clear_facts
    - {include_vars: {file: more.yml, hash_behaviour: merge}, register: vars_included}
    - {include_vars: {file: more.yml, name: inside}}
    - {include_vars: none.yml, register: vars_missing, ignore_errors: true}
    - {include_vars: {dir: folder, extensions: ["", yml], ignore_files: skipped}, register: vars_folder}
    - {debug: , until: false, retries: 1, delay: 0, failed_when: false, register: outlasted}
    - {set_stats: {data: {n: 1}, per_host: true}, register: stats}
    - {add_host: {name: "added:2222", groups: "x,y", colour: red, ansible_connection: local}, register: host_added}
    - {group_by: {key: by_key, parents: x}, register: grouped}
    - {pause: {seconds: 0}}
    - {set_fact: {given: "{{ inventory_hostname }} {{ ansible_host }}"}, delegate_to: node2, delegate_facts: true}
    - {debug: {msg: "{{ ansible_host }} {{ ansible_connection }}"}, delegate_to: "{{ item }}", loop: [node2, localhost], register: delegated}
    - {command: "true", check_mode: true, register: dry}
    - {debug: {msg: "{{ ansible_check_mode }}"}, check_mode: true, register: dry_variable}
    - block:
        - {name: "breaks {{ word }}", fail: {msg: why}}
      rescue:
        - set_fact: {failure: "{{ [ansible_failed_task.name, ansible_failed_task.action, ansible_failed_result.msg] }}"}
    - set_fact:
        magic: "{{ [groups, group_names, ansible_play_name, inventory_file, hostvars.added.ansible_port | default('-'), ansible_facts] }}"
- import_playbook: below/play.yml
