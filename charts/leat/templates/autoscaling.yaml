{{- range $app := (include "leat.plan" . | fromJson).apps }}
{{- with .autoscaling }}
{{- $trigger := dict "consumerGroup" $app.options.group "lagThreshold" (include "leat.text" $app.keda.lagThreshold)
      "offsetResetPolicy" (get $app.options "start-offset" | default "earliest" | lower)
      "bootstrapServers" (get $app.options "brokers") }}
{{- $_ := mergeOverwrite $trigger ($app.keda.metadata | default dict) }}
{{- if or (not $trigger.bootstrapServers) (contains "${" $trigger.bootstrapServers) }}
  {{- fail (printf "%s: KEDA has to know where Kafka is; set keda.metadata.bootstrapServers" $app.id) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "leat.metadata" (list $ $app) | nindent 2 }}
spec:
  scaleTargetRef:
    kind: {{ include "leat.workloadKind" $app }}
    name: {{ quote $app.name }}
  minReplicaCount: {{ .minReplicas | default 1 | int }}
  maxReplicaCount: {{ int .maxReplicas }}
  triggers:
    {{- range $app.inputs }}
    - type: kafka
      metadata:
        {{- merge (dict "topic" .) $trigger | toYaml | nindent 8 }}
      {{- with $app.keda.authentication }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
