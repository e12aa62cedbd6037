- hosts: all
  gather_facts: false
  vars:
    users:
      - {name: a, keys: [1, 2], deep: {hosts: [x]}}
      - {name: b, keys: [], deep: {hosts: [y, z]}}
      - {name: c}
    inner: "{{ 1 + 1 }}"
    item_one: 1
    item_two: "{{ inner }}"
    broken: "{{ nowhere }}"
  tasks:
    - set_fact:
        nested: "{{ q('nested', [1, 2], ['a', ['b', 'c']], ['xy']) }}"
        nested_one: "{{ q('nested', ['1', [2, 3]]) }}"
        nested_empty: "{{ q('nested', [1], []) }}"
        together: "{{ q('together', [1, 2, 3], ['a', ['b', 'c']]) }}"
        items: "{{ q('items', [1, [2, [3]]], 4, none) }}"
        listed: "{{ q('list', [1, 2], 3) }}"
        indexed: "{{ q('indexed_items', ['a', ['b']], 'c') }}"
        pairs: "{{ q('dict', {'a': 1}, {'b': [2]}) }}"
        sub: "{{ q('subelements', users[:2], 'keys') }}"
        sub_deep: "{{ q('subelements', users, 'deep.hosts', {'flags': none, 'skip_missing': true}) }}"
        sub_dict: "{{ q('subelements', {'k': users[0]}, 'keys') }}"
        sub_missing: "{{ q('subelements', users, 'keys', errors='ignore') }}"
        choice: "{{ lookup('random_choice', 7, 7) }}"
        no_choice: "{{ q('random_choice') }}"
        sequences:
          - "{{ q('sequence', 'start=2 end=8 stride=3') }}"
          - "{{ q('sequence', '3') }}"
          - "{{ q('sequence', '2-10/4:h%02x') }}"
          - "{{ q('sequence', 'count=3 start=15 format=%04x') }}"
          - "{{ q('sequence', 'start=4 end=0 stride=-2') }}"
          - "{{ q('sequence', 'count=0') }}"
          - "{{ q('sequence', start=1, end=2) }}"
          - "{{ q('sequence', 'count=2', 'start=5 end=6') }}"
          - "{{ q('sequence', 'start=4 end=1', errors='ignore') }}"
          - "{{ q('sequence', 'start=1 end=1 stride=0', errors='ignore') }}"
          - "{{ q('sequence', 'count=3 start=5 stride=-2', errors='ignore') }}"
          - "{{ q('sequence', 'count=1 end=1', errors='ignore') }}"
        variables: "{{ q('vars', 'item_two', 'inventory_hostname') }}"
        fallback: "{{ lookup('vars', 'nowhere', default='d') }}"
        fallback_inside: "{{ lookup('vars', 'broken', default='d') | default('outer') }}"
        undefined_one: "{{ lookup('vars', 'nowhere') | default('outer') }}"
        names: "{{ q('varnames', '^item_', '_two$') }}"
        hosts: "{{ [q('inventory_hostnames', 'all:!node1'), q('inventory_hostnames', 'node*'), q('inventory_hostnames', 'none')] }}"
        environment_default: "{{ [lookup('env', 'UNSET_1'), lookup('env', 'UNSET_1', default='d'), lookup('env', 'TZ', 'LANG')] }}"
        environment_undefined: "{{ lookup('env', 'UNSET_1', default=undef()) | default('outer') }}"
        programs: "{{ [lookup('pipe', 'echo a; echo'), q('lines', 'echo a; echo b'), lookup('pipe', 'exit 1', errors='ignore')] }}"
        settings: "{{ [lookup('config', 'DEFAULT_BECOME_USER'), lookup('config', 'DEFAULT_TIMEOUT'), q('config', 'NO_SUCH', on_missing='skip')] }}"
    - {debug: {msg: x}, with_items: [[1, 2], 3], register: with_items}
    - {debug: {msg: x}, with_items: word, register: with_word}
    - {debug: {msg: x}, with_list: [[1, 2], 3], register: with_list}
    - {debug: {msg: x}, with_dict: {a: 1}, register: with_dict}
    - {debug: {msg: x}, with_nested: [[1], [a, b]], register: with_nested}
    - {debug: {msg: x}, with_together: [[1], [a, b]], register: with_together}
    - {debug: {msg: x}, with_indexed_items: [a], register: with_indexed_items}
    - {debug: {msg: x}, with_sequence: "start={{ inner }} end=3", register: with_sequence}
    - {debug: {msg: x}, with_subelements: ["{{ users }}", keys, {skip_missing: true}], register: with_subelements}
    - {debug: {msg: x}, with_random_choice: [a], register: with_random_choice}
    - {debug: {msg: x}, with_inventory_hostnames: all, register: with_inventory_hostnames}
    - {debug: {msg: x}, with_lines: echo a, register: with_lines}
    - {debug: {msg: x}, with_items: "{{ [] }}", register: with_nothing}
    - {set_fact: "named_{{ item }}={{ item }}", with_items: [a]}
    - {debug: {msg: x}, with_items: "{{ nowhere }}", register: with_undefined, ignore_errors: true}
    - {debug: {msg: x}, with_items: "{{ nowhere }}", when: nowhere is defined, register: with_guard}
