# A whole configuration for Prometheus. To add moonshard to yours, take the job and the rule file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - ../grafana/alerts.yml

scrape_configs:
  # The alert MoonshardDown looks for this name.
  - job_name: moonshard
    static_configs:
      - targets: ["127.0.0.1:9121"]
    # If metrics-token is set:
    # authorization:
    #   credentials_file: /etc/prometheus/moonshard-token
