# A complete configuration that scrapes one host. To add cpcd to your own, copy the job and the rule file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - cpcd.rules.yml

scrape_configs:
  # The alert CpcdExporterDown knows the job by this name.
  - job_name: cpcd
    static_configs:
      - targets:
          - 127.0.0.1:19109
