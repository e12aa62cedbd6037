# It looks at the whole repository: a rename or a deletion breaks files that the commit does not touch.
- id: aplomb-lint
  name: aplomb lint
  description: Check an Ansible repository for what is missing, shadowed or dead. Needs `aplomb` on the PATH.
  entry: aplomb lint
  language: system
  pass_filenames: false
  always_run: true
