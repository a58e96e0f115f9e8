{{- range $app := (include "leat.plan" . | fromJson).apps }}
{{- if eq .kind "stateful" }}
{{- $of := list $ $app }}
---
# For queries. Any ready pod takes one, and forwards it to the pod that has the key.
apiVersion: v1
kind: Service
metadata:
  {{- include "leat.metadata" $of | nindent 2 }}
spec:
  selector:
    {{- include "leat.selector" $of | nindent 4 }}
  ports:
    - {name: http, port: {{ int .adminPort }}, targetPort: admin}
---
# For that forwarding. A pod has its address before it is ready, so that no "no such name" is cached.
apiVersion: v1
kind: Service
metadata:
  {{- set (include "leat.metadata" $of | fromYaml) "name" (include "leat.podsName" .) | toYaml | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "leat.selector" $of | nindent 4 }}
  ports:
    - {name: http, port: {{ int .adminPort }}, targetPort: admin}
{{- end }}
{{- end }}
