name: failover
playbook: site.yml
inventory: [inventory.ini]

guards:
  # Asked from the controller, so that a host that is down fails it too.
  - {name: primary answers, hosts: primary, from: controller, http: "http://{{ address }}:8080/", timeout: 5s}
