name: homelab
playbook: site.yml
inventory: inventory.ini

drift:
  watch: [/usr/local/bin]
  expect: {hypervisors: 2, dns: 2}

stacks:
  - {name: containers, dir: containers}

secrets:
  files: [secrets/backup.sops.env]

guards:
  - {name: same audit script, hosts: hypervisors, files: /usr/local/bin/audit, identical: true}
  - {name: no public topic, hosts: hypervisors, files: "/usr/local/bin/*", never: 'https://ntfy\.sh'}
  - {name: names resolve, hosts: dns, dns: pi.lab.example, server: 127.0.0.1}
  - {name: backup is scheduled, hosts: pi, unit: backup.timer}
  - name: pi is backed up
    hosts: pi
    restic: "{{ backup_repository }}"
    credentials: secrets/backup.sops.env
    paths: ["{{ data_folder }}"]
    fresh: 26h
  # It needs no `paths`: the state and the sealed files are found.
  - name: controller is backed up
    restic: /mnt/backup/controller
    password_file: ~/.config/restic/homelab
    fresh: 7d

rollout:
  waves: [1, 100%]
  gates: [names resolve]
  apart: [dns]

# `drift` finds guests that no stack declares, and guests in no backup job.
proxmox:
  url: https://192.0.2.2:8006
  credentials: secrets/proxmox.sops.env
  ca: pve-root-ca.pem
