apiVersion: 1
providers:
  - name: moonshard
    folder: moonshard
    type: file
    options:
      # Copy grafana/dashboards here.
      path: /var/lib/grafana/dashboards/moonshard
