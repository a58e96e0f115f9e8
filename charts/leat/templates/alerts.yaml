{{- if .Values.alerts.enabled }}
{{- $name := include "leat.adminName" . }}
{{- $ours := printf "namespace=%q, job=%q" .Release.Namespace $name }}
{{- $app := "{{ $labels.app }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge dict .Values.alerts.labels (include "leat.labels" (list .) | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    - name: leat
      rules:
        - alert: LeatLagging
          expr: sum by (namespace, app) (leat_lag_records{ {{- $ours -}} }) > {{ toJson .Values.alerts.lagRecords }}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $app }} is behind its input."
        # What a source rejects is answered to its client, and is no dead letter.
        - alert: LeatDeadLetters
          expr: >-
            sum by (namespace, app) (increase(leat_records_dead_total{ {{- $ours -}} }[10m])) > 0
            unless on (namespace, app) leat_http_responses_total{ {{- $ours -}} }
          labels: {severity: warning}
          annotations:
            summary: "{{ $app }} has new dead letters. `leat dlq list` shows them."
        - alert: LeatHttpErrors
          expr: >-
            sum by (namespace, app) (rate(leat_http_responses_total{ {{- $ours }}, status=~"5.."}[5m]))
            / sum by (namespace, app) (rate(leat_http_responses_total{ {{- $ours -}} }[5m]))
            > {{ toJson .Values.alerts.httpErrorRatio }}
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $app }} answers requests with 5xx."
        - alert: LeatNotReady
          expr: min by (namespace, app) (leat_ready{ {{- $ours -}} }) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $app }} is not ready. Its log and /health/ready say why."
        {{- range (include "leat.plan" . | fromJson).apps }}
        {{- if and (ne .kind "outside") (or .autoscaling .replicas) }}
        - alert: LeatDown
          expr: {{ printf "absent(leat_ready{%s, app=%q})" $ours .options.label | quote }}
          for: 5m
          labels: {severity: critical, app: {{ quote .options.label }}}
          annotations:
            summary: "No pod of {{ $app }} is running."
        {{- end }}
        {{- end }}
{{- end }}
