# A start for one machine. The alerts need only that gpucast's scrape jobs have names that start with "gpucast".
rule_files: [alerts.yml]
scrape_configs:
  - job_name: gpucast
    static_configs:
      - targets: ["127.0.0.1:9464"]
