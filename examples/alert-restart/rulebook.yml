# Restarts a service on the host that an alert is about.
#
#   ALERT_TOKEN=... aplomb react rulebook.yml -i INVENTORY -E ALERT_TOKEN
#
# The receiver in alertmanager.yml:
#
#   webhook_configs:
#     - url: http://127.0.0.1:5000/endpoint
#       http_config: {authorization: {credentials_file: /etc/alertmanager/aplomb-token}}
- name: Alerts
  hosts: all
  sources:
    # Each alert's `instance` label limits the playbook to that host.
    - ansible.eda.alertmanager:
        port: 5000
        token: "{{ ALERT_TOKEN }}"
  rules:
    - name: Restart a service that is down
      # The list keeps an alert from choosing just any unit.
      condition: >
        event.alert.status == "firing"
        and event.alert.labels.alertname == "ServiceDown"
        and event.alert.labels.service in ["cron", "nginx"]
      # A service that a restart does not mend needs a person.
      throttle:
        once_within: 10 minutes
        group_by_attributes: [event.meta.hosts, event.alert.labels.service]
      action:
        run_playbook:
          name: restart.yml
