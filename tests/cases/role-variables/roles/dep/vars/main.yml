{by_role: dep, dep_var: dep, dep_entry: dep}
