plugin: community.proxmox.proxmox
validate_certs: false
exclude_vms: true
