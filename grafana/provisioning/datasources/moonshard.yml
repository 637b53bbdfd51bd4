# Leave this file out if Grafana already has your Prometheus: the dashboards work with any.
apiVersion: 1
datasources:
  - name: moonshard Prometheus
    uid: moonshard-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      # The scrape interval, from which Grafana works out the windows of rates.
      timeInterval: 15s
