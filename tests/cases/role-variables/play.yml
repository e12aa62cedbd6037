- hosts: all
  gather_facts: false
  vars: {by_play: play, by_file: play, by_role: play}
  vars_files: [vars/file.yml]
  pre_tasks:
    - {import_tasks: show.yml, vars: {at: before}}
  roles:
    - {role: first, by_param: param, vars: {by_entry: entry}}
    - second
  tasks:
    - {import_tasks: show.yml, vars: {at: tasks}}
    - set_fact: {by_fact: fact, by_extra: fact, by_param: fact, by_entry: fact}
    - include_vars: included.yml
    - {include_role: {name: public, public: true}, vars: {call_var: public-call}}
    - {import_tasks: show.yml, vars: {at: import, by_fact: import, by_block: import}}
    - {include_tasks: show.yml, vars: {at: include, by_fact: include, by_included: include}}
    - {import_role: {name: imported}, vars: {call_var: import, by_fact: import}}
    - {include_role: {name: private}, vars: {call_var: include, by_fact: include}}
    - {import_tasks: show.yml, vars: {at: after}}
- hosts: all
  gather_facts: false
  roles:
    - {role: first, by_param: param, vars: {by_entry: entry}}
    - demo.kit.tool
