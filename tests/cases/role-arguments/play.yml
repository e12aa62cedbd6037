- hosts: all
  gather_facts: false
  roles:
    - {role: r, number: "80"}
    - {role: r, vars: {number: 81, deep: {flag: "yes"}}}
  tasks:
    - block:
        - {include_role: {name: r}, vars: {number: eighty, mode: c, deep: {}}}
      rescue:
        - set_fact: {log: "{{ log + [[ansible_failed_result.argument_errors | length, ansible_failed_result.keys() | reject('eq', 'exception') | sort]] }}"}
    - {include_role: {name: r, rolespec_validate: false}, vars: {number: unchecked}}
    - {validate_argument_spec: {argument_spec: {log: {type: list}}}, register: passed}
    - validate_argument_spec: {argument_spec: {v: "{{ item.0 }}"}, provided_arguments: "{{ item.1 }}"}
      ignore_errors: true
      register: checked
      loop:
        - [{type: str}, {v: 1}]
        - [{type: str}, {v: [1]}]
        - [{type: str}, {v: null}]
        - [{type: str, required: true}, {v: null}]
        - [{type: int, required: true}, {v: null}]
        - [{type: int, default: 1}, {v: null}]
        - [{type: int}, {v: 1.5}]
        - [{type: int}, {v: "2.0"}]
        - [{type: int}, {v: true}]
        - [{type: float}, {v: "1e3"}]
        - [{type: bool}, {v: 2}]
        - [{type: list, elements: int}, {v: "1,2"}]
        - [{type: list}, {v: {a: 1}}]
        - [{type: list, choices: [a]}, {v: [a, b]}]
        - [{type: dict}, {v: "a=1 b=2"}]
        - [{type: dict}, {v: word}]
        - [{type: int, choices: [1]}, {v: "1"}]
        - [{choices: ["yes", "no"]}, {v: true}]
        - [{type: bytes}, {v: 1K}]
        - [{type: bytes}, {v: much}]
        - [{type: json}, {v: 1}]
        - [{type: path}, {other: 1}]
        - [{aliases: [w], required: true}, {w: 1}]
        - [{type: list, elements: dict, options: {a: {}}}, {v: [{a: 1}, {b: 1}]}]
        - [{type: dict, options: {a: {}, b: {}}, mutually_exclusive: [[a, b]]}, {v: {a: 1, b: 1}}]
        - [{type: dict, options: {a: {}, b: {}}, required_together: [[a, b]]}, {v: {a: 1}}]
        - [{type: dict, options: {a: {}, b: {}}, required_one_of: [[a, b]]}, {v: {}}]
        - [{type: dict, options: {a: {}, b: {}}, required_if: [[a, x, [b]]]}, {v: {a: x}}]
        - [{type: dict, options: {a: {}, b: {}}, required_by: {a: b}}, {v: {a: x}}]
    - set_fact:
        checked: "{{ checked.results | map(attribute='item') | map('string') | zip(checked.results | map(attribute='failed')) }}"
