{{- range $app := (include "leat.plan" . | fromJson).apps }}
{{- $of := list $ $app }}
{{- if ne .kind "outside" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "leat.metadata" $of | nindent 2 }}
{{- with include "leat.sharedOptions" $app | fromJson }}
data:
  {{- range $option, $value := . }}
  {{ include "leat.variable" $option }}: {{ quote $value }}
  {{- end }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: {{ include "leat.workloadKind" . }}
metadata:
  {{- include "leat.metadata" $of | nindent 2 }}
spec:
  {{- if not .autoscaling }}
  replicas: {{ int .replicas }}
  {{- end }}
  {{- if eq .kind "stateful" }}
  serviceName: {{ include "leat.podsName" . }}
  # One pod's long restore, or a release that never becomes ready, must not hold up the others or a rollback.
  podManagementPolicy: Parallel
  {{- if .storage.persistent }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ quote .storage.size }}}
        {{- with .storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
  {{- else }}
  strategy:
    {{- if .hasClaim }}
    # Most volumes can be on one node at a time, so a new pod could wait for ever beside the old one.
    type: Recreate
    {{- else if not (or .inputs .port .hasPosition) }}
    # Two pods of a source that makes its own records would make each twice.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- end }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "leat.selector" $of | nindent 6 }}
  template:
    {{- include "leat.pod" $of | nindent 4 }}
{{- if .disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "leat.metadata" $of | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .disruptionBudget.maxUnavailable }}
  # An outage of Kafka or a database makes every replica not ready, and must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "leat.selector" $of | nindent 6 }}
{{- end }}
{{- end }}
