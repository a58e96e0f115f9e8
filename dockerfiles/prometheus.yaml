global:
  scrape_interval: 5s

scrape_configs:
  - job_name: leat
    # A service's name resolves to all of its containers, so `--scale` needs no change here.
    dns_sd_configs:
      - names: [http-ingest, filter, transform, log-sink, jdbc-sink]
        type: A
        port: 9464
        refresh_interval: 10s
