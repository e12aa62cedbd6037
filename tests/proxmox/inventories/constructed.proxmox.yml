plugin: community.proxmox.proxmox
validate_certs: false
want_facts: true
want_proxmox_nodes_ansible_host: true
filters:
  - proxmox_name != 'off'
  - proxmox_vmid < 203
compose:
  ansible_port: "2222"
  unquoted: 2222
  partly: "[absent]"
  omitted: omit
  address: proxmox_ipconfig0.ip | default(proxmox_net0.ip) | split('/') | first
  again: address ~ '!'
  constant: "'text'"
  short: inventory_hostname_short
  known_groups: group_names
  from_env: lookup('env', 'PROXMOX_USER')
  note: proxmox_description
groups:
  web-servers: "'web' in proxmox_tags_parsed"
  addressed: address is defined
  nobody: false
  no_boolean: proxmox_name
  1st: true
keyed_groups:
  - {key: proxmox_tags_parsed, prefix: tag, parent_group: tags}
  - {key: proxmox_node}
  - {key: proxmox_features, prefix: feature, separator: "-"}
  - {key: proxmox_ostype | default(''), prefix: os, default_value: other}
  - {key: "{'a': '', 'b': none}", prefix: bare, trailing_separator: false}
  - {key: proxmox_status, prefix: is, parent_group: "on-{{ proxmox_node }}"}
  - {key: "['', none, 'x']", prefix: item}
  - {key: "''", prefix: blank}
  - {key: none, prefix: nothing}
  - {key: "{'a': 1, 'b': ''}", prefix: pair, default_value: unset}
