- block:
    - {import_tasks: show.yml, vars: {at: first}}
  vars: {by_block: block}
- include_role: {name: private}
  vars: {call_var: from-first}
