plugin: community.proxmox.proxmox
validate_certs: false
want_facts: true
qemu_extended_statuses: true
exclude_nodes: true
group_prefix: My-Pve.
facts_prefix: Fact-
