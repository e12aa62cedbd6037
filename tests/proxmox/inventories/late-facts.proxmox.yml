plugin: community.proxmox.proxmox
validate_certs: false
want_post_filter_facts: true
leading_separator: false
filters:
  - proxmox_tags is search('dns|web')
keyed_groups:
  - {key: proxmox_vmtype}
