- set_fact:
    log: >-
      {{ log + [{'at': at, 'role': role_name | default(''), 'parents': ansible_parent_role_names | default(''),
                 'values': dict(names | zip(q('vars', *names, default='-')) | rejectattr(1, 'eq', '-')),
                 'play_roles': ansible_play_role_names, 'dependent': ansible_dependent_role_names | sort,
                 'all': ansible_role_names | sort, 'old': role_names, 'collection': ansible_collection_name | default('-')}] }}
  vars:
    by_task: task
    names: [by_default, by_inventory, by_play, by_file, by_role, by_entry, by_param, by_block, by_task, by_included,
            by_fact, by_extra, dep_default, dep_var, dep_entry, dep_param, second_default, second_var, private_var, public_var, imported_var, call_var]
