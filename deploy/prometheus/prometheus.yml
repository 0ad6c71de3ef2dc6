# Scrapes Freehold, and loads its alert rules. Paths are relative to this file.
#
#   freehold key create ADMIN --scope metrics > freehold.key

global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - freehold.rules.yml

scrape_configs:
  - job_name: freehold
    authorization:
      credentials_file: freehold.key
    static_configs:
      # Name every `freehold serve` and `freehold worker`, and not a proxy in front of them:
      # each process has counters of its own.
      - targets: ["127.0.0.1:8420"]
