- hosts: rack_r1
  gather_facts: false
  vars:
    word: "hello {{ rack }}"
  tasks:
    - set_fact:
        wrapped: "{{ 'a' | wrap(right=']') }}"
        mapped: "{{ ['a', 'b'] | map('wrap', '<', '>') }}"
        round_trip: "{{ {1: [1.5, none, true], 'é': {}} | same }}"
        large: "{{ (2 ** 70) | same | string }}"
        not_rendered: "{{ '{' | wrap('{', ' 1 }}') }}"
        replaced: "{{ '/a/b' | basename }} {{ '/a/b' | ansible.builtin.basename }}"
        not_replaced: "{{ '/a/b' | dirname | upper }}"
        defaulted: "{{ nothing | wrap | default('undefined') }}"
        tested: "{{ ['a', 'abc'] | select('longer', 2) }} {{ 'ab' is not longer(than=2) }}"
        looked_up: "{{ lookup('greet', 'a', 'b') }} {{ query('greet', 'c', word='bye') }}"
        from_collection: "{{ 'v' | community.general.dict_kv('k') }}"
        tested_by_collection: "{{ 'example.org' is community.general.ansible_type('str') }}"
        nested: "{{ query('community.general.dependent', {'a': [1, 2]}, {'b': '[item.a * 2]'}) }}"
        from_inventory: "{{ [group_names, composed, label, port] }}"
        from_vars_plugin: "{{ [seen_web, seen_node1, trusted, plain] }}"
    - set_fact: {last: "{{ item }}"}
      with_greet: [x, y]
    - set_fact: {never: "{{ 1 | fails }}"}
      ignore_errors: true
