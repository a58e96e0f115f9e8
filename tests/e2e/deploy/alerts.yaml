# For `promtool test rules`, on the stream `s = http | log`.
rule_files: [rules.yaml]
tests:
  - name: all is well, though a source refuses some requests
    interval: 1m
    input_series:
      - {series: 'leat_ready{namespace="shop", job="r-admin", app="s.http"}', values: 1x20}
      - {series: 'leat_ready{namespace="shop", job="r-admin", app="s.log"}', values: 0 0 1x18}
      - {series: 'leat_ready{namespace="other", job="r-admin", app="s.log"}', values: 0x20}
      - {series: 'leat_lag_records{namespace="shop", job="r-admin", app="s.log"}', values: 50000x5 10x15}
      - {series: 'leat_records_dead_total{namespace="shop", job="r-admin", app="s.http"}', values: 0+5x20}
      - {series: 'leat_records_dead_total{namespace="shop", job="r-admin", app="s.log"}', values: 3x20}
      - {series: 'leat_http_responses_total{namespace="shop", job="r-admin", app="s.http", status="202"}', values: 0+999x20}
      - {series: 'leat_http_responses_total{namespace="shop", job="r-admin", app="s.http", status="503"}', values: 0+1x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
  - name: all is wrong
    interval: 1m
    input_series:
      - {series: 'leat_ready{namespace="shop", job="r-admin", app="s.log"}', values: 0x20}
      - {series: 'leat_lag_records{namespace="shop", job="r-admin", app="s.log", partition="0"}', values: 6000x20}
      - {series: 'leat_lag_records{namespace="shop", job="r-admin", app="s.log", partition="1"}', values: 6000x20}
      - {series: 'leat_records_dead_total{namespace="shop", job="r-admin", app="s.log"}', values: 0x10 1x10}
      - {series: 'leat_http_responses_total{namespace="shop", job="r-admin", app="s.http", status="202"}', values: 0+90x20}
      - {series: 'leat_http_responses_total{namespace="shop", job="r-admin", app="s.http", status="503"}', values: 0+10x20}
    promql_expr_test:
      - expr: count by (alertname, app) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="LeatLagging", app="s.log"}', value: 1}
          - {labels: '{alertname="LeatDeadLetters", app="s.log"}', value: 1}
          - {labels: '{alertname="LeatHttpErrors", app="s.http"}', value: 1}
          - {labels: '{alertname="LeatNotReady", app="s.log"}', value: 1}
          - {labels: '{alertname="LeatDown", app="s.http"}', value: 1}
