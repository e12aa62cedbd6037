plugin: community.proxmox.proxmox
validate_certs: false
hostname: "{{ name }}.{{ type }}.example"
lxc_hostname: "ct{{ vmid }}"
