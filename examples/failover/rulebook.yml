# Sends clients to the standby when the primary stops answering.
#
#   aplomb apply && aplomb react rulebook.yml
- name: Failover
  hosts: front
  sources:
    - aplomb.guards:
        guards: [primary answers]
        interval: 1s
        # One lost answer is no reason to switch.
        confirm: 3
        # The playbook is for the front, not for the host whose guard failed.
        limit_hosts: false
  rules:
    - name: Switch to the standby
      condition: event.guard.status == "fail"
      action:
        run_playbook:
          name: switch.yml
          extra_vars: {to: standby}
          retries: 3
          delay: 2

    # Going back is a decision for a person.
    - name: The primary is back
      condition: event.guard.status == "pass"
      action:
        debug:
          msg: "{{ event.guard.host }} answers again. To go back: aplomb apply switch.yml -e to=primary"
