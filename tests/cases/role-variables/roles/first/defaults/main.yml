{by_default: first, by_inventory: first, dep_var: first-default}
