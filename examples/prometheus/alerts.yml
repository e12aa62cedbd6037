# Alert rules for aplomb-server, scraped as the job `aplomb-server`.
# Every replica gives the same figures for the fleet, hence `max`.
groups:
  - name: aplomb
    rules:
      - alert: AplombSilent
        expr: max by (tenant, kind) (aplomb_server_subjects_silent) > 0
        annotations:
          summary: "{{ $labels.tenant }}: {{ $value }} of kind {{ $labels.kind }} stopped reporting"
      - alert: AplombDrift
        expr: max by (tenant, kind) (aplomb_server_subjects{verdict="drift"}) > 0
        for: 1h
        annotations:
          summary: "{{ $labels.tenant }}: {{ $value }} of kind {{ $labels.kind }} with drift"
      - alert: AplombUnknown
        expr: max by (tenant, kind) (aplomb_server_subjects{verdict="unknown"}) > 0
        for: 6h
        annotations:
          summary: "{{ $labels.tenant }}: {{ $value }} of kind {{ $labels.kind }} not compared"
      - alert: AplombWebhookFailing
        expr: sum(increase(aplomb_server_alert_webhook_failures_total[5m])) > 0
        for: 10m
        annotations:
          summary: The server cannot post its alerts
      - alert: AplombServerDown
        expr: absent(up{job="aplomb-server"} == 1)
        for: 5m
        annotations:
          summary: No replica of the server answers, so it raises no alert
