{{- $name := include "leat.adminName" . }}
{{- $labels := include "leat.labels" (list .) | fromYaml }}
# Every pod of the release, ready or not: a paused app is the one whose metrics matter most.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "leat.selector" (list .) | nindent 4 }}
  ports:
    - {name: admin, port: 9464, targetPort: admin}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge dict .Values.serviceMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "leat.selector" (list . (dict "name" "admin")) | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "leat.name" (list .Release.Name "dashboard") }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge dict .Values.dashboard.labels $labels | toYaml | nindent 4 }}
data:
  leat.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
