name: shop
playbook: site.yml
inventory: inventory.ini

guards:
  - {name: web answers, hosts: web, http: "http://127.0.0.1/"}

rollout:
  waves: [1, 25%, 50%]
  gates: [web answers]
  soak: 3s
  before_wave: hooks/drain.yml
  after_wave: hooks/return.yml
  on_failure: hooks/standby.yml
  max_deletions: 0
