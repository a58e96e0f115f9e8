apiVersion: 1
providers:
  - name: Leat
    type: file
    options: {path: /etc/grafana/dashboards}
