# Scrapes Berth's replicas, and every service task that has a port named "metrics".
# berth.token holds a token with the role read. Paths are relative to this file.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: berth
    authorization: {credentials_file: berth.token}
    static_configs:
      - targets: ["127.0.0.1:7070", "127.0.0.1:7071", "127.0.0.1:7072"]

  - job_name: berth-tasks
    # Any replica will do. While it is down, Prometheus keeps the last list.
    http_sd_configs:
      - url: http://127.0.0.1:7070/v1/prometheus/targets?port=metrics
        refresh_interval: 15s
        authorization: {credentials_file: berth.token}
    relabel_configs:
      - {source_labels: [__meta_berth_job], target_label: job}
      - {source_labels: [__meta_berth_rack], target_label: rack}
