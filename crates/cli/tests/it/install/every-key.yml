# Valid project files that together use every key.
name: lab
playbook: site.yml
inventory: [hosts]
server: {content: true, expect: 1d}
---
drift:
  watch: [/usr/local/bin]
  ignore: "*.old"
  probes: [Read the status]
  shared: /opt/app.yml
  expect: {web: 2}
  accept:
  - {task: Prune, reason: No state}
  - {resource: /etc/motd, hosts: [web], reason: Later}
---
guards: [{name: a, hosts: web, from: host, timeout: 5s, files: /a, identical: true, never: x, contains: [y1], fresh: 1d}]
---
guards:
- {name: a, http: "http://127.0.0.1/", status: [200], body: fine, validate_certs: false}
- {name: b, dns: web, server: 127.0.0.1, answer: 127.0.0.1}
---
guards: [{name: a, tcp: 22}, {name: b, unit: cron}, {name: c, command: ["true"]}]
---
guards:
- {name: a, restic: /r, paths: /a, fresh: 1d, machine: web, password: "{{ sealed }}"}
- {name: b, restic: /r, fresh: 1d, password_file: /p, credentials: restic.env}
---
guards: {name: a, tcp: 22}
rollout:
  waves: [1, 25%, web]
  apart: [dns]
  gates: a
  settle: 1s
  soak: 5s
  deadline: 1m
  revert: [revert.yml]
  before_wave: drain.yml
  after_wave: fill.yml
  on_failure: page.yml
  max_hosts: 10
  max_deletions: 0
  protected: [/var/lib/postgresql]
---
lint: {ignore: [{rule: unused-file, path: old/, reason: Kept}]}
secrets: {files: [a.sops.yml, {sealed: b.sops.env, clear: b.env}], ignore: samples/}
snapshots: {recipients: age1zm935wa2m47ypr4ylzs9u78hxxmj8csl0xmekdhnhdfz6qr7t48qg0zf40, dir: snapshots, keep: 2}
---
agent:
  repair: [/etc/ssh/**]
  interval: 5m
  check: 30m
  metrics: /run/aplomb.prom
  orderable: [restart.yml]
  follow_rollouts: true
  notify: [{ntfy: "http://127.0.0.1/topic", token_file: /t}, {webhook: "http://127.0.0.1/"}]
---
stacks: {name: lxc, dir: lxc}
proxmox:
- {name: lab, url: "https://127.0.0.1", credentials: pve.env, validate_certs: true, ca: ca.pem, stacks: lxc}
- {inventory: lab.proxmox.yml, ignore: [100], no_stack: "test-*", no_backup: 101}
---
stacks:
- {name: image, dir: image, program: packer, files: [roles], used_by: CI, timeout: 1h}
- {name: web, dir: web, inventory: hosts, volatile: ["ipv4*"], needs: [image, {image: {a: b}}], workspace: web}
---
stacks:
  name: web
  dir: web
  vars: {size: 2}
  var_files: [web.tfvars]
  backend: [backend.hcl, {key: web}]
  credentials: {read: read.env, write: write.env}
  pass_env: TOKEN
  account: own
  environment: test
---
guards: {name: a, tcp: 22}
stacks:
- {name: base, dir: base}
- name: app
  dir: app
  rollout: {waves: 1, apart: "eu-*", gates: a, settle: 1s, soak: 1s}
  instances:
    one:
      vars: {size: 2}
      var_files: one.tfvars
      needs: base
      backend: {key: one}
      workspace: one
      credentials: {read: read.env, write: write.env}
      pass_env: [TOKEN]
      account: one
      environment: production
