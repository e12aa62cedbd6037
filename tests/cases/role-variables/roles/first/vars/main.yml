{by_role: first, by_entry: first, by_param: first, by_block: first, by_fact: first, by_extra: first, dep_entry: first}
