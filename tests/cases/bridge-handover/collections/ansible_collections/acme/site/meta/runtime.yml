requires_ansible: ">=2.19"
action_groups:
  greeting: [ansible.builtin.ping]
