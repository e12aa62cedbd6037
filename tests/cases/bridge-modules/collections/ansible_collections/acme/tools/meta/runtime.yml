requires_ansible: ">=2.19"
action_groups:
  all: [ping]
plugin_routing:
  modules:
    old_name: {redirect: acme.tools.ping}
