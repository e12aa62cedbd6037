# Throttles and timeouts.
- name: once within
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        payload: [{k: a}, {k: a}, {k: b}, {k: a}, {k: b}, {k: a}]
  rules:
    - {name: r0, condition: event.n >= 0, throttle: {once_within: 1 minutes, group_by_attributes: [event.k]}, action: {debug: }}

- name: once within then another
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        payload: [{k: a}, {k: a}, {k: b}, {k: a}, {k: b}, {k: a}]
  rules:
    - {name: r0, condition: event.k == 'a', throttle: {once_within: 1 minutes, group_by_attributes: [event.k]}, action: {debug: }}
    - {name: r1, condition: event.n >= 0, action: {debug: }}

- name: once within again
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        event_delay: 3
        payload: [{k: a}, {k: a}]
  rules:
    - {name: r0, condition: event.n >= 0, throttle: {once_within: 500 milliseconds, group_by_attributes: [event.k]}, action: {debug: }}

- name: once within by two
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        payload: [{k: a, j: 1}, {k: a, j: 2}, {k: a, j: 1}]
  rules:
    - {name: r0, condition: event.n >= 0, throttle: {once_within: 1 hours, group_by_attributes: [event.k, event.j]}, action: {debug: }}

- name: once after
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        payload: [{k: a}, {k: a}, {k: b}, {k: a}, {k: b}, {k: a}]
  rules:
    - {name: r0, condition: event.n >= 0, throttle: {once_after: 3 seconds, group_by_attributes: [event.k]}, action: {debug: }}

- name: once after of three
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        payload: [{k: c}, {k: a}, {k: b}, {k: a}]
  rules:
    - {name: r0, condition: event.n >= 0, throttle: {once_after: 3 seconds, group_by_attributes: [event.k]}, action: {debug: }}

- name: not all met once
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2}, {b: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a > 0, event.b > 0], timeout: 3 seconds}, action: {debug: }}

- name: not all later two
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{c: 1}, {b: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a == 1, event.b == 1, events.last << event.c == 1], timeout: 3 seconds}, action: {debug: }}

- name: not all named
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{c: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a == 1, events.last << event.c == 1], timeout: 1 seconds}, action: {debug: }}

- name: once after of one
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        payload: [{k: a}]
  rules:
    - {name: r0, condition: event.n >= 0, throttle: {once_after: 1 seconds, group_by_attributes: [event.k]}, action: {debug: }}

- name: once after then another
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        payload: [{k: a}, {k: a}]
  rules:
    - {name: r0, condition: event.n >= 0, throttle: {once_after: 3 seconds, group_by_attributes: [event.k]}, action: {debug: }}
    - {name: r1, condition: event.n >= 0, action: {debug: }}

- name: accumulate
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        payload: [{k: a}, {k: a}, {k: b}, {k: a}, {k: b}, {k: a}]
  rules:
    - {name: r0, condition: event.n >= 0, throttle: {accumulate_within: 1 minutes, threshold: 2, group_by_attributes: [event.k]}, action: {debug: }}

- name: accumulate too slowly
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        event_delay: 3
        payload: [{k: a}, {k: a}]
  rules:
    - {name: r0, condition: event.n >= 0, throttle: {accumulate_within: 500 milliseconds, threshold: 2, group_by_attributes: [event.k]}, action: {debug: }}

- name: all in time
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{b: 1}, {a: 1}, {a: 2}, {a: 3}, {b: 2}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined], timeout: 1 minutes}, action: {debug: }}

- name: all too late
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 3
        payload: [{a: 1}, {b: 1}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined], timeout: 500 milliseconds}, action: {debug: }}

- name: short life
  hosts: all
  default_events_ttl: 1 seconds
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        event_delay: 3.5
        payload: [{a: 1}, {b: 1}]
  rules:
    - {name: r0, condition: {all: [event.a is defined, event.b is defined]}, action: {debug: }}

- name: not all
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a is defined, event.b is defined], timeout: 1 seconds}, action: {debug: }}

- name: not all second
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{b: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a is defined, event.b is defined], timeout: 1 seconds}, action: {debug: }}

- name: not all twice
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {a: 2}]
  rules:
    - {name: r0, condition: {not_all: [event.a is defined, event.b is defined], timeout: 3 seconds}, action: {debug: }}

- name: not all met
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{b: 1}, {a: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a is defined, event.b is defined], timeout: 3 seconds}, action: {debug: }}

- name: not all two of three
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {c: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a == 1, event.b == 1, events.last << event.c == 1], timeout: 3 seconds}, action: {debug: }}

- name: not all then another
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a is defined, event.b is defined], timeout: 1 seconds}, action: {debug: }}
    - {name: r1, condition: event.a == 1, action: {debug: }}

- name: single then not all
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}]
  rules:
    - {name: r0, condition: event.a == 1, action: {debug: }}
    - {name: r1, condition: {not_all: [event.a is defined, event.b is defined], timeout: 1 seconds}, action: {debug: }}

- name: single takes the end of not all
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {b: 1}]
  rules:
    - {name: r0, condition: event.b == 1, action: {debug: }}
    - {name: r1, condition: {not_all: [event.a is defined, event.b is defined], timeout: 3 seconds}, action: {debug: }}

- name: not all met then another
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: 1}, {b: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a is defined, event.b is defined], timeout: 3 seconds}, action: {debug: }}
    - {name: r1, condition: event.b == 1, action: {debug: }}

- name: not all of nothing
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{z: 1}]
  rules:
    - {name: r0, condition: {not_all: [event.a is defined, event.b is defined], timeout: 1 seconds}, action: {debug: }}
