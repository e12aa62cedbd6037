# The provider reads PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN.
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

resource "proxmox_virtual_environment_container" "this" {
  vm_id        = var.id
  node_name    = var.node
  unprivileged = true

  operating_system {
    template_file_id = "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst"
    type             = "debian"
  }

  memory {
    dedicated = var.memory
  }

  disk {
    datastore_id = "local-lvm"
    size         = 8
  }

  network_interface {
    name = "eth0"
  }

  initialization {
    hostname = var.name

    ip_config {
      ipv4 {
        address = "${var.address}/24"
        gateway = "192.0.2.254"
      }
    }

    user_account {
      keys = [trimspace(file(pathexpand("~/.ssh/id_ed25519.pub")))]
    }
  }
}
