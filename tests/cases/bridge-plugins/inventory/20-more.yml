plugin: ansible.builtin.constructed
compose:
  composed: rack | upper
keyed_groups:
  - {key: rack, prefix: rack}
