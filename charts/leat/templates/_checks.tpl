{{- /* Mistakes that the values' schema cannot see. Each template fails the release, or gives nothing. */}}

{{- define "leat.check" }}
  {{- $app := .app }}
  {{- $secret := .spec.secrets | default list }}
  {{- $all := merge dict $app.options $app.secrets }}
  {{- if not (or (hasKey $all "brokers") (hasKey $all "config")) }}
    {{- fail "say where Kafka is, as in --set brokers=kafka:9092" }}
  {{- end }}
  {{- if hasKey $all "instance-id" }}
    {{- fail (printf "%s: leave out `instance-id`: an app's pods would share it, and put each other out of the group" $app.id) }}
  {{- end }}
  {{- if and (eq $app.kind "stateful") (pick $all "state-dir" "advertised-address") }}
    {{- fail (printf "%s: leave out `state-dir` and `advertised-address`: the chart gives each pod its own" $app.id) }}
  {{- end }}
  {{- range $field, $kind := dict "storage" "stateful" "port" "outside" "probes" "outside" }}
    {{- if and (hasKey $.given $field) (ne $app.kind $kind) }}
      {{- $fix := ternary "; write it under `options`" "" (eq $field "port") }}
      {{- fail (printf "%s: only %s apps have `%s`%s" $app.id $kind $field $fix) }}
    {{- end }}
  {{- end }}
  {{- if and .given.tag .given.image }}
    {{- fail (printf "%s: write the tag as part of `image`" $app.id) }}
  {{- end }}
  {{- range $option := .spec.required }}
    {{- if not (or (hasKey $all $option) (hasKey $all "config") $app.env $app.envFrom) }}
      {{- fail (printf "%s: `%s` is required, under `options` or `secrets`" $app.id $option) }}
    {{- end }}
  {{- end }}
  {{- with $folder := get $app.options (.spec.folder | default "") }}
    {{- $isOnVolume := contains "${" $folder }}
    {{- range $app.mounts }}
      {{- $isOnVolume = or $isOnVolume (and .claim (hasPrefix (print (trimSuffix "/" .path) "/") (print (clean $folder) "/"))) }}
    {{- end }}
    {{- if not $isOnVolume }}
      {{- fail (printf "%s: `%s` must be an absolute path on a volume, as with mounts: [{path: /data, claim: NAME}]" $app.id $.spec.folder) }}
    {{- end }}
  {{- end }}
  {{- range $option, $_ := $app.secrets }}
    {{- if has $option (list "input" "output" "group" "label" "port" "admin-port" "drain-delay" "drain-timeout") }}
      {{- fail (printf "%s: the chart has to know `%s`, so put it under `options`" $app.id $option) }}
    {{- end }}
  {{- end }}
  {{- range $option, $value := $app.options }}
    {{- if regexMatch "[\\x{7f}-\\x{9f}]" $value }}
      {{- fail (printf "%s: `%s` has a control character that Helm would change; put it under `secrets`" $app.id $option) }}
    {{- end }}
    {{- $literal := regexReplaceAll "\\$\\{[^}:]*\\}" $value "" }}
    {{- $isOpenEnded := or (hasPrefix "kafka." $option) (eq $app.kind "outside") }}
    {{- $isSecret := or (has $option $secret) (and $isOpenEnded (include "leat.isSecretName" (list $.catalog $option))) }}
    {{- /* Of a URL, only the password and some parameters are secret. */}}
    {{- $isExposed := and $isSecret $value (eq $literal $value) (not (has $option (list "url" "uri"))) }}
    {{- if or $isExposed (include "leat.hasUrlSecret" (list $.catalog $literal)) }}
      {{- fail (printf "%s: `%s` would show in the pod's arguments; put it in a Secret, and refer to that under `secrets`" $app.id $option) }}
    {{- end }}
  {{- end }}
  {{- if and $app.port (eq (int $app.adminPort) (int $app.port)) }}
    {{- fail (printf "%s: `port` and `admin-port` are both %d" $app.id $app.adminPort) }}
  {{- end }}
  {{- if and $app.ingress (not $app.port) }}
    {{- fail (printf "%s: `%s` has no `port` for HTTP requests, so it cannot have an `ingress`" $app.id $app.app) }}
  {{- end }}
  {{- if and $app.service.nodePort (eq $app.service.type "ClusterIP") }}
    {{- fail (printf "%s: a `nodePort` needs the service `type` NodePort or LoadBalancer" $app.id) }}
  {{- end }}
  {{- with $app.autoscaling }}
    {{- if gt (.minReplicas | int) (.maxReplicas | int) }}
      {{- fail (printf "%s: `minReplicas` is above `maxReplicas`" $app.id) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "leat.checkPlace" }}
  {{- $fix := "" }}
  {{- if and (eq .role "source") .inputs }}
    {{- $fix = "it can only start a stream" }}
  {{- else if and .role (ne .role "source") (not .inputs) }}
    {{- $fix = "start the stream with a source such as `http`, or give it `from: TOPIC`" }}
  {{- else if and (eq .role "sink") .options.output }}
    {{- $fix = "it can only end a stream" }}
  {{- else if and (has .role (list "source" "processor")) (not .options.output) }}
    {{- $fix = "end the stream with a sink such as `log`, or give it `to: TOPIC`" }}
  {{- end }}
  {{- if $fix }}{{ fail (printf "%s: `%s` is a %s: %s" .id .app .role $fix) }}{{ end }}
  {{- if and .autoscaling (not .inputs) }}
    {{- fail (printf "%s: a source has no lag to scale on; give it `replicas`" .id) }}
  {{- end }}
{{- end }}

{{- define "leat.checkTogether" }}
  {{- $ids := dict }}
  {{- $names := dict }}
  {{- $known := .catalog.everyApp }}
  {{- range .apps }}
    {{- if hasKey $ids .id }}
      {{- fail (printf "%s: two apps of the stream are called `%s`; give each its own `label`" .id .label) }}
    {{- else if hasKey $names .name }}
      {{- fail (printf "%s and %s would both be called %s; give one of them a `name`" (get $names .name) .id .name) }}
    {{- end }}
    {{- $_ := list (set $ids .id true) (set $names .name .id) }}
    {{- range .steps }}
      {{- if hasKey $ids .name }}{{ fail (printf "%s: two apps or steps of the stream have this name; give each its own `label`" .name) }}{{ end }}
      {{- $_ := set $ids .name true }}
    {{- end }}
  {{- end }}
  {{- range .catalog.apps }}{{ $known = concat $known .options }}{{ end }}
  {{- range $section, $_ := pick .root.Values "defaults" "stateful" }}
    {{- range keys (.options | default dict) (.secrets | default dict) }}
      {{- if not (or (has . $known) (regexMatch "^(kafka|function)\\." .)) }}
        {{- fail (printf "%s: no app has an option `%s`; write it as `leat app info NAME` does" $section .) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
