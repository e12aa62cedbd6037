# Conditions against values of each type. They are kept apart, since ansible-rulebook stops at some mixtures.
- name: numbers
  hosts: all
  match_multiple_rules: true
  sources:
    - name: values
      eda.builtin.generic:
        create_index: "n"
        shutdown_after: "{{ patience }}"
        payload:
          - {v: 1}
          - {v: 1.0}
          - {v: 2}
          - {v: -1}
          - {v: 2.5}
          - {v: 20}
          - {v: null}
          - {u: 1}
          - {v: 2, u: 1}
          - {v: 1, u: 2}
          - {v: 2, u: 2}
          - {v: 2.5, u: 1.5}
  rules:
    - {name: c0, condition: 'event.v == 1', action: &say {debug: }}
    - {name: c1, condition: 'event.v != 1', action: *say}
    - {name: c2, condition: 'event.v == null', action: *say}
    - {name: c3, condition: 'event.v != null', action: *say}
    - {name: c4, condition: 'event.v > 1', action: *say}
    - {name: c5, condition: 'event.v >= 1', action: *say}
    - {name: c6, condition: 'event.v < 2.5', action: *say}
    - {name: c7, condition: 'event.v <= -1', action: *say}
    - {name: c8, condition: 'event.v > 1.0e1', action: *say}
    - {name: c9, condition: 'not (event.v == 1)', action: *say}
    - {name: c10, condition: 'not event.v == 1', action: *say}
    - {name: c11, condition: 'not (event.v > 1 or event.v < 0)', action: *say}
    - {name: c12, condition: 'event.v is defined', action: *say}
    - {name: c13, condition: 'event.v is not defined and event.n > 0', action: *say}
    - {name: c14, condition: 'event["v"] == 1', action: *say}
    - {name: c15, condition: 'event.v in [1, 2]', action: *say}
    - {name: c16, condition: 'event.v not in [1, 2]', action: *say}
    - {name: c17, condition: 'event.v in vars.numbers', action: *say}
    - {name: c18, condition: 'event.v not in vars.numbers', action: *say}
    - {name: c19, condition: 'vars.numbers contains event.v', action: *say}
    - {name: c20, condition: 'event.v == event.u', action: *say}
    - {name: c21, condition: 'event.v != event.u', action: *say}
    - {name: c22, condition: 'event.v > event.u', action: *say}
    - {name: c23, condition: 'event.v == vars.one', action: *say}
    - {name: c24, condition: 'event.v == 1 or event.u == 1 and event.n > 100', action: *say}
    - {name: c25, condition: 'event.n > 100 and event.u == 1 or event.v == 1', action: *say}
    - {name: c26, condition: 'event.v == 1 or (event.u == 1 and event.n > 100)', action: *say}
    - {name: c27, condition: 'event.missing == 1 or event.v == 1', action: *say}
    - {name: c28, condition: 'event.v == 1 and event.n >= 0 and event.n < 3', action: *say}
    - {name: c29, condition: 'event.v==-1', action: *say}
    - {name: c30, condition: 'true', action: *say}
    - {name: c31, condition: 'false', action: *say}
    - {name: c32, condition: 'event.meta.source.name == "values"', action: *say}
- name: texts
  hosts: all
  match_multiple_rules: true
  sources:
    - name: values
      eda.builtin.generic:
        create_index: "n"
        shutdown_after: "{{ patience }}"
        payload:
          - {v: "1"}
          - {v: "a"}
          - {v: "b"}
          - {v: "abc"}
          - {v: "ABC"}
          - {v: "x\nb"}
          - {v: ""}
          - {v: 'it"s'}
          - {v: "é ü"}
          - {v: null}
          - {u: 1}
  rules:
    - {name: c0, condition: 'event.v == "1"', action: *say}
    - {name: c1, condition: 'event.v != "a"', action: *say}
    - {name: c2, condition: 'event.v > "a"', action: *say}
    - {name: c3, condition: 'event.v in ["a", "b"]', action: *say}
    - {name: c4, condition: 'event.v is match("ab")', action: *say}
    - {name: c5, condition: 'event.v is match("ab", ignorecase=true)', action: *say}
    - {name: c6, condition: 'event.v is match("a.c")', action: *say}
    - {name: c7, condition: 'event.v is match("b")', action: *say}
    - {name: c8, condition: 'event.v is not match("ab")', action: *say}
    - {name: c9, condition: 'event.v is search("b")', action: *say}
    - {name: c10, condition: 'event.v is search("B", ignorecase=false)', action: *say}
    - {name: c11, condition: 'event.v is not search("b")', action: *say}
    - {name: c12, condition: 'event.v is regex("^b", multiline=true)', action: *say}
    - {name: c13, condition: 'event.v is regex("^b")', action: *say}
    - {name: c14, condition: 'event.v is match("b", multiline=true)', action: *say}
    - {name: c15, condition: 'event.v is regex("\d+")', action: *say}
    - {name: c16, condition: 'event.v is not regex("c$")', action: *say}
    - {name: c17, condition: 'event.v is search(vars.word)', action: *say}
    - {name: c18, condition: 'event.v == vars.deep.word', action: *say}
    - {name: c19, condition: 'event.v == ''it"s''', action: *say}
    - {name: c20, condition: 'event.v == "é ü"', action: *say}
- name: sums
  hosts: all
  match_multiple_rules: true
  sources:
    - name: values
      eda.builtin.generic:
        create_index: "n"
        shutdown_after: "{{ patience }}"
        payload:
          - {v: 2, u: 1}
          - {v: 1, u: 2}
          - {v: 2, u: 2}
          - {v: 2.5, u: 1.5}
  rules:
    - {name: c0, condition: 'event.v == event.u + 1', action: *say}
    - {name: c1, condition: 'event.v == event.u - 1', action: *say}
- name: unlike
  hosts: all
  match_multiple_rules: true
  sources:
    - name: values
      eda.builtin.generic:
        create_index: "n"
        shutdown_after: "{{ patience }}"
        payload:
          - {v: "1"}
          - {v: a}
          - {v: true}
          - {v: [1]}
          - {v: {w: 1}}
          - {v: 0}
          - {v: null}
          - {u: 1}
  rules:
    - {name: c0, condition: 'event.v != 1', action: *say}
    - {name: c1, condition: 'event.v == 1', action: *say}
    - {name: c2, condition: 'event.v > 0', action: *say}
    - {name: c3, condition: 'not (event.v > 0)', action: *say}
    - {name: c4, condition: 'event.v not in [1, 2]', action: *say}
    - {name: c5, condition: 'event.v is search("1")', action: *say}
    - {name: c6, condition: 'event.v is not search("1")', action: *say}
    - {name: c7, condition: 'not event.v', action: *say}
- name: booleans
  hosts: all
  match_multiple_rules: true
  sources:
    - name: values
      eda.builtin.generic:
        create_index: "n"
        shutdown_after: "{{ patience }}"
        payload:
          - {v: true}
          - {v: false}
          - {v: null}
          - {u: 1}
  rules:
    - {name: c0, condition: 'event.v == true', action: *say}
    - {name: c1, condition: 'event.v == False', action: *say}
    - {name: c2, condition: 'event.v != true', action: *say}
    - {name: c3, condition: 'event.v', action: *say}
    - {name: c4, condition: 'not event.v', action: *say}
- name: lists
  hosts: all
  match_multiple_rules: true
  sources:
    - name: values
      eda.builtin.generic:
        create_index: "n"
        shutdown_after: "{{ patience }}"
        payload:
          - {v: [1, 2, 3]}
          - {v: [1]}
          - {v: [4, 5]}
          - {v: 1}
          - {v: 3}
          - {v: null}
          - {u: 1}
  rules:
    - {name: c0, condition: 'event.v[0] == 1', action: *say}
    - {name: c1, condition: 'event.v[-1] == 3', action: *say}
    - {name: c2, condition: 'event.v[7] == 1', action: *say}
    - {name: c3, condition: 'event.v contains 1', action: *say}
    - {name: c4, condition: 'event.v not contains 1', action: *say}
    - {name: c5, condition: '1 in event.v', action: *say}
    - {name: c6, condition: 'event.v == [1, 2, 3]', action: *say}
    - {name: c7, condition: 'event.v is select(">", 2)', action: *say}
    - {name: c8, condition: 'event.v is not select(">", 2)', action: *say}
    - {name: c9, condition: 'event.v is select("==", 1)', action: *say}
    - {name: c10, condition: 'event.v is select("!=", 1)', action: *say}
- name: words
  hosts: all
  match_multiple_rules: true
  sources:
    - name: values
      eda.builtin.generic:
        create_index: "n"
        shutdown_after: "{{ patience }}"
        payload:
          - {v: []}
          - {v: [a, cb]}
          - {v: [b]}
          - {v: [c]}
          - {v: a}
          - {v: abc}
          - {v: null}
          - {u: 1}
  rules:
    - {name: c0, condition: 'event.v contains "a"', action: *say}
    - {name: c1, condition: 'event.v not contains "a"', action: *say}
    - {name: c2, condition: '"a" in event.v', action: *say}
    - {name: c3, condition: 'event.v is select("==", "a")', action: *say}
    - {name: c4, condition: 'event.v is select("search", "b")', action: *say}
    - {name: c5, condition: 'event.v is select("match", "b")', action: *say}
    - {name: c6, condition: 'event.v is not select("regex", "b")', action: *say}
- name: mappings
  hosts: all
  match_multiple_rules: true
  sources:
    - name: values
      eda.builtin.generic:
        create_index: "n"
        shutdown_after: "{{ patience }}"
        payload:
          - {v: {w: 1}}
          - {v: {w: null, a.b-c: 2}}
          - {v: {}}
          - {v: null}
          - {u: 1}
  rules:
    - {name: c0, condition: 'event.v.w is defined', action: *say}
    - {name: c1, condition: 'event.v.w == 1', action: *say}
    - {name: c2, condition: 'event.v["w"] == 1', action: *say}
    - {name: c3, condition: 'event.v[''a.b-c''] == 2', action: *say}
- name: objects
  hosts: all
  match_multiple_rules: true
  sources:
    - name: values
      eda.builtin.generic:
        create_index: "n"
        shutdown_after: "{{ patience }}"
        payload:
          - {v: []}
          - {v: [{w: 1}, {w: 2}]}
          - {v: [{w: 1}]}
          - {v: {w: 1}}
          - {v: [{x: {y: abc}, l: [1]}, {l: [2]}]}
          - {v: [{l: [1]}]}
          - {v: null}
          - {u: 1}
  rules:
    - {name: c0, condition: 'event.v[0].w == 1', action: *say}
    - {name: c1, condition: 'event.v is selectattr("w", "==", 1)', action: *say}
    - {name: c2, condition: 'event.v is not selectattr("w", "==", 1)', action: *say}
    - {name: c3, condition: 'event.v is selectattr("w", ">=", 2)', action: *say}
    - {name: c4, condition: 'event.v is selectattr("w", "!=", 1)', action: *say}
    - {name: c5, condition: 'event.v is selectattr("w", "in", [2, 9])', action: *say}
    - {name: c6, condition: 'event.v is selectattr("w", "not in", [2, 9])', action: *say}
    - {name: c7, condition: 'event.v is selectattr("x.y", "search", "b")', action: *say}
    - {name: c8, condition: 'event.v is selectattr("l", "contains", 1)', action: *say}
    - {name: c9, condition: 'event.v is selectattr("l", "not contains", 1)', action: *say}
