plugin: community.proxmox.proxmox
validate_certs: false
