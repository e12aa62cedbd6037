dependencies:
  - {role: dep, dep_param: given, vars: {dep_entry: entry}}
