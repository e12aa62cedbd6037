# Which rule takes an event, and which events go together.
- name: first rule wins
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{i: 1}, {i: 2}]
  rules:
    - {name: r0, condition: event.i == 1, action: {debug: }}
    - {name: r1, condition: event.i > 0, action: {debug: }}

- name: every rule
  hosts: all
  match_multiple_rules: true
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{i: 1}, {i: 2}]
  rules:
    - {name: r0, condition: event.i == 1, action: {debug: }}
    - {name: r1, condition: event.i > 0, action: {debug: }}

- name: disabled
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{i: 1}]
  rules:
    - {name: r0, condition: event.i == 1, enabled: false, action: {debug: }}
    - {name: r1, condition: event.i > 0, action: {debug: }}

- name: all in any order
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{b: 1}, {a: 1}, {a: 2}, {b: 2}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: all with two waiting
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2}, {b: 1}, {b: 2}, {b: 3}, {a: 3}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: all with two waiting second
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{b: 1}, {b: 2}, {a: 1}, {a: 2}, {a: 3}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: all that keeps events
  hosts: all
  match_multiple_rules: true
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2}, {b: 1}, {b: 2}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: all with one event for both
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1, b: 1}, {a: 2}, {b: 2}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: all with the same test twice
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2}, {a: 3}]
  rules:
    - {name: r0, condition: {all: [event.a > 0, event.a >= 1]}, action: {debug: }}

- name: all of one
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2}]
  rules:
    - {name: r0, condition: {all: [event.a == 1]}, action: {debug: }}

- name: all of three
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2}, {b: 1}, {b: 2}, {c: 1}, {c: 2}]
  rules:
    - {name: r0, condition: {all: [event.a > 0, event.b > 0, event.c > 0]}, action: {debug: }}

- name: all then single
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {b: 1}, {a: 2}, {b: 2}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}
    - {name: r1, condition: event.a == 1, action: {debug: }}

- name: single then all
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {b: 1}, {a: 2}]
  rules:
    - {name: r0, condition: event.a == 1, action: {debug: }}
    - {name: r1, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: single takes the last event
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {b: 1}, {b: 2}]
  rules:
    - {name: r0, condition: event.b == 1, action: {debug: }}
    - {name: r1, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: two alls share an event
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {c: 1}, {b: 1}, {a: 2}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}
    - {name: r1, condition: {all: [event.a is defined, event.c is defined]}, action: {debug: }}

- name: two alls end together
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{b: 1}, {c: 1}, {a: 1}, {a: 2}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}
    - {name: r1, condition: {all: [event.a is defined, event.c is defined]}, action: {debug: }}

- name: named
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{i: 2}, {i: 0}, {i: 1}]
  rules:
    - {name: r0, condition: {all: [events.first << event.i == 0, event.i == 1, events.third << event.i == events.first.i + 2]}, action: {debug: }}

- name: joined
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{l: [x, y]}, {k: y}, {k: z}, {k: w}, {l: [w]}, {l: [z]}]
  rules:
    - {name: r0, condition: {all: [event.k is defined, event.l contains events.m_0.k]}, action: {debug: }}

- name: joined by pattern
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{l: [fred, barney]}, {k: red}]
  rules:
    - {name: r0, condition: {all: [event.k is defined, 'event.l is select("search", events.m_0.k)']}, action: {debug: }}

- name: joined by key
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2}, {b: 2}, {b: 3}, {a: 3}, {b: 4}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b == events.m_0.a]}, action: {debug: }}

- name: any
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {b: 1}, {a: 2, b: 2}, {c: 1}]
  rules:
    - {name: r0, condition: {any: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: any that keeps events
  hosts: all
  match_multiple_rules: true
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2, b: 2}]
  rules:
    - {name: r0, condition: {any: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: any of one
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: {any: [event.a == 1]}, action: {debug: }}

- name: any named
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {b: 1}]
  rules:
    - {name: r0, condition: {any: [events.hit << event.a == 1, events.hit << event.b == 1]}, action: {debug: }}

- name: single named
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: events.hit << event.a == 1, action: {debug: }}

- name: posted
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {post_event: {event: {b: '{{ event.a }}', c: 'x{{ event.a }}'}}}}
    - {name: r1, condition: event.b is defined, action: {debug: }}

- name: poster
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {post_event: {ruleset: receiver, event: {b: 1}}}}

- name: receiver
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{z: 1}]
  rules:
    - {name: r0, condition: event.b == 1, action: {debug: }}

- name: a fact stays
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 1.5
        payload: [{a: 1}, {b: 1}, {b: 2}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: {all: [fact.f == 1, event.b is defined]}, action: {debug: }}

- name: a fact fires every rule
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: fact.f == 1, action: {debug: }}
    - {name: r2, condition: event.g == 2, action: {debug: }}

- name: a fact meets waiting events
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 1.5
        payload: [{b: 1}, {b: 2}, {a: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: {all: [facts.it << fact.f == 1, event.b >= facts.it.f]}, action: {debug: }}

- name: a fact twice
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 1.5
        payload: [{a: 1}, {a: 1}, {b: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: fact.f == 1, action: {debug: }}
    - {name: r2, condition: {all: [fact.g == 2, event.b == 1]}, action: {debug: }}

- name: retracted
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 1.5
        payload: [{a: 1}, {r: 1}, {b: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: event.r == 1, action: {retract_fact: {fact: {f: 1}}}}
    - {name: r2, condition: {all: [fact.f == 1, event.b is defined]}, action: {debug: }}

- name: not retracted
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 1.5
        payload: [{a: 1}, {r: 1}, {b: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: event.r == 1, action: {retract_fact: {fact: {f: 1}, partial: false}}}
    - {name: r2, condition: {all: [fact.f == 1, event.b is defined]}, action: {debug: }}

- name: undefined after a retraction
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 1.5
        payload: [{a: 1}, {r: 1}, {z: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: event.r == 1, action: {retract_fact: {fact: {f: 1}}}}
    - {name: r2, condition: fact.f is not defined, action: {debug: }}

- name: undefined alone
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {b: 1}]
  rules:
    - {name: r0, condition: event.a is not defined, action: {debug: }}

- name: an event is a fact
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{f: 1}]
  rules:
    - {name: r0, condition: fact.f == 1, action: {debug: }}

- name: one event for both after another
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2, b: 2}, {b: 3}, {a: 4}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: one event for two of three
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1, b: 1}, {c: 1}, {a: 2}, {b: 2}, {c: 2}]
  rules:
    - {name: r0, condition: {all: [event.a > 0, event.b > 0, event.c > 0]}, action: {debug: }}

- name: one event for both then single
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1, b: 1}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}
    - {name: r1, condition: event.a == 1, action: {debug: }}

- name: undefined in all
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 1.5
        payload: [{b: 1}, {a: 1}, {b: 2}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: {all: [fact.f is not defined, event.b is defined]}, action: {debug: }}

- name: undefined and more
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{b: 1}, {a: 1, b: 2}, {b: 3}]
  rules:
    - {name: r0, condition: event.a is not defined and event.b > 0, action: {debug: }}

- name: more and undefined
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{b: 1}, {a: 1, b: 2}, {b: 3}]
  rules:
    - {name: r0, condition: event.b > 0 and event.a is not defined, action: {debug: }}

- name: a fact under any
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: {any: [fact.f == 1, fact.g == 2]}, action: {debug: }}

- name: facts for fact
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 1.5
        payload: [{a: 1}, {b: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {set_fact: {fact: {f: 1, g: 2}}}}
    - {name: r1, condition: {all: [event.b == 1, facts.f == 1]}, action: {debug: }}

- name: two actions
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: event.a == 1, actions: [{debug: }, {none: }, {debug: }]}
