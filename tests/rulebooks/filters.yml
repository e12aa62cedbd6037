# Event filters, and what sources and actions put into events.
- name: dashes
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a-b: 1, l: [{c-d: {e-f: 2}}], x-y: 1, x_y: 2}]
      filters:
        - eda.builtin.dashes_to_underscores:
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: dashes that keep
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{x-y: 1, x_y: 2}]
      filters:
        - eda.builtin.dashes_to_underscores: {overwrite: false}
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: normalized
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a.b: 1, 'c--@d': {e f: 2}, l: [{g/h: 1}], x.y: 1, x_y: 2, é_x: 1, m__n: 1, o-_p: 1, r_s: 1, r.s: 2, é-y: 1}]
      filters:
        - eda.builtin.normalize_keys:
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: normalized that keep
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{x_y: 2, x.y: 1, p.q: 1, p_q: 2}]
      filters:
        - eda.builtin.normalize_keys: {overwrite: false}
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: json filter
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a_url: 1, clone_url: 2, d: {b_url: 1, keep: 1}, l: [{c_url: 1}], drop: {clone_url: 1}}]
      filters:
        - eda.builtin.json_filter: {include_keys: [clone_url], exclude_keys: ['*_url', drop]}
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: json filter of all
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: {b: 1, a: 2}, c: 1}]
      filters:
        - eda.builtin.json_filter: {include_keys: [a], exclude_keys: ['*']}
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: hosts
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: {t: h1}}, {a: {t: 'h1;h2'}}, {a: {t: [h1, h2]}}, {b: 1}]
      filters:
        - eda.builtin.insert_hosts_to_meta: {host_path: a/t, path_separator: /, host_separator: ;}
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: hosts in a list
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: [{t: h1}]}, {a: {t: 'h1,h2'}}]
      filters:
        - eda.builtin.insert_hosts_to_meta: {host_path: a.0.t}
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: split
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{p: {id: 7, l: [{x: 1, h: {i: a}}, {x: 2}]}, meta: {k: 1}}, {q: 1}, {p: {l: []}}]
      filters:
        - eda.builtin.event_splitter: {splitter_key: p.l, attributes_key_map: {id: p.id, own: h.i}, extras: {r: east}}
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: chained
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a-b: {c: h1}}]
      filters:
        - eda.builtin.dashes_to_underscores:
        - eda.builtin.insert_hosts_to_meta: {host_path: a_b.c}
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: looped
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        create_index: "n"
        loop_count: 2
        payload: [{a: 1}, {a: 2, meta: {hosts: h1}}]
  rules:
    - {name: r0, condition: true, action: {debug: }}

- name: var root
  hosts: all
  sources:
    - eda.builtin.generic:
        startup_delay: "{{ warm_up }}"
        shutdown_after: "{{ patience }}"
        payload: [{a: {b: {c: 1}}}]
  rules:
    - {name: r0, condition: event.a.b.c == 1, action: {post_event: {event: {got: '{{ event.a.b }}', word: '{{ word | upper }}', n: '{{ one + 1 }}', s: '1'}}}}
    - {name: r1, condition: event.got is defined, action: {debug: }}
