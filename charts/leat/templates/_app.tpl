{{- /* Fills `app` from what was `given`, over the defaults of its kind, over those of all apps. */}}
{{- define "leat.configure" }}
  {{- $app := .app }}
  {{- $given := .given }}
  {{- $values := .root.Values }}
  {{- $label := $given.label | default $given.app }}
  {{- $id := printf "%s.%s" .stream $label }}
  {{- /* A source and a sink may share a name. The source's own is then that name and `-source`. */}}
  {{- $source := print $given.app "-source" }}
  {{- if and .isSource (hasKey .catalog.apps $source) (not $given.image) (not (dig "options" "input" "" $given)) }}
    {{- $given = set (deepCopy $given) "app" $source }}
  {{- end }}
  {{- $spec := get .catalog.apps $given.app }}
  {{- $kind := "stateless" }}
  {{- if $given.image }}
    {{- $kind = "outside" }}
    {{- $spec = dict "role" "" }}
  {{- else if not $spec }}
    {{- $names := keys .catalog.apps | sortAlpha | join ", " }}
    {{- fail (printf "%s: there is no app called `%s`; give it an `image`, or choose from %s" $id $given.app $names) }}
  {{- else if $spec.stateful }}
    {{- $kind = "stateful" }}
  {{- end }}

  {{- $layers := list $values.defaults (get $values $kind | default dict) $given }}
  {{- range $layers }}{{ $_ := mergeOverwrite $app (deepCopy .) }}{{ end }}
  {{- $_ := merge $app (dict "id" $id "stream" .stream "label" $label "kind" $kind "role" $spec.role "command" $spec.command "imageOfProgram" $spec.image "passesRecordsOn" $spec.passesRecordsOn) }}
  {{- $_ := merge $app (pick $spec "hasPosition" "usesTemporaryFiles") }}
  {{- $_ := set $app "name" ($given.name | default (include "leat.name" (list .root.Release.Name .stream $label))) }}
  {{- range $field, $key := dict "env" "name" "mounts" "path" }}
    {{- /* Entries keep their order, since a variable can refer only to those before it. */}}
    {{- $entries := list }}
    {{- range $layers }}
      {{- range $entry := get . $field | default list }}
        {{- range $entries }}{{ if eq (get . $key) (get $entry $key) }}{{ $entries = without $entries . }}{{ end }}{{ end }}
        {{- $entries = append $entries $entry }}
      {{- end }}
    {{- end }}
    {{- $_ := set $app $field $entries }}
  {{- end }}
  {{- $sources := list }}
  {{- range $layers }}{{ $sources = concat $sources (.envFrom | default list) }}{{ end }}
  {{- $_ := set $app "envFrom" $sources }}
  {{- range $app.mounts }}{{ if .claim }}{{ $_ := set $app "hasClaim" true }}{{ end }}{{ end }}
  {{- if and $spec.folder (eq $app.role "sink") }}
    {{- $_ := set $app "podSecurityContext" (merge ($app.podSecurityContext | default dict) (pick $values.stateful.podSecurityContext "fsGroup" "fsGroupChangePolicy")) }}
  {{- end }}

  {{- $_ := list (set $app "options" dict) (set $app "secrets" dict) }}
  {{- with $values.brokers }}{{ $_ := set $app.options "brokers" (include "leat.text" .) }}{{ end }}
  {{- $known := concat .catalog.everyApp ($spec.options | default list) }}
  {{- range $index, $layer := $layers }}
    {{- /* Options for all apps are Leat's, and would mean nothing to an outside one. */}}
    {{- if or $index (ne $kind "outside") }}
      {{- $_ := include "leat.takeOptions" (dict "app" $app "layer" $layer "known" $known "isOwn" (eq $index 2)) }}
    {{- end }}
  {{- end }}
  {{- /* On Kafka, the stream's name and all that is named after it start with the prefix. */}}
  {{- $prefix := get $app.options "topic-prefix" | default (dig "options" "topic-prefix" "" $values.defaults) | toString | trim }}
  {{- $_ := list (set $app "id" (print $prefix $id)) (set $app "prefixedStream" (print $prefix .stream)) }}
  {{- $_ := include "leat.takeSteps" (dict "app" $app "catalog" .catalog) }}
  {{- /* Without a token a pod serves no state, so it is optional. */}}
  {{- if and (has "state-token" $known) (not (hasKey (merge dict $app.options $app.secrets) "state-token")) }}
    {{- $_ := set $app.secrets "state-token" (dict "name" (include "leat.stateTokenName" .root) "key" "token" "optional" true) }}
  {{- end }}
  {{- $others := list }}
  {{- range $spec.alsoReads }}{{ $others = append $others (get $app.options . | trim) }}{{ end }}
  {{- $_ := set $app "others" (compact $others) }}
  {{- $tables := $spec.tables | default list }}
  {{- if and $spec.inputKind (eq (get $app.options $spec.inputKind | trim | lower) "table") }}{{ $tables = append $tables "input" }}{{ end }}
  {{- $_ := list (set $app "tableOptions" $tables) (set $app "tableTopicSettings" .catalog.tableTopicSettings) }}
  {{- if hasKey $spec "repartition" }}
    {{- $given := merge dict $app.options $app.secrets }}
    {{- $isAsked := or (not $spec.repartition.with) (hasKey $given (toString $spec.repartition.with)) }}
    {{- $spared := get $given (toString $spec.repartition.unless) | toString | trim | lower }}
    {{- $_ := set $app "repartitions" (and $isAsked (has $spared (list "" "false" "no" "off" "0"))) }}
  {{- end }}
  {{- $_ := set $app "maxBody" ($spec.maxBody | default "") }}

  {{- if ne $kind "outside" }}
    {{- $_ := set $app "adminPort" (include "leat.port" (list $app "admin-port" "") | atoi) }}
    {{- if $spec.port }}
      {{- $_ := set $app "port" (include "leat.port" (list $app $spec.port.option $spec.port.default) | atoi) }}
    {{- else }}
      {{- $_ := unset $app.options "drain-delay" }}
    {{- end }}
  {{- end }}
  {{- $_ := include "leat.check" (dict "app" $app "given" $given "spec" $spec "catalog" .catalog) }}
{{- end }}

{{- /* An option is either text or a reference to a Secret, whichever the later layer says. Null takes it away. */}}
{{- define "leat.takeOptions" }}
  {{- $app := .app }}
  {{- range $field := list "options" "secrets" }}
    {{- range $option, $value := get $.layer $field | default dict }}
      {{- /* Helm's YAML reads the key `on`, which is an option of `join`, as a boolean. */}}
      {{- if eq $option "true" }}{{ $option = "on" }}{{ end }}
      {{- if eq $app.kind "outside" }}
        {{- range $own, $springs := include "leat.springWiring" . | fromYaml }}
          {{- if eq $option $springs }}{{ $option = $own }}{{ end }}
        {{- end }}
      {{- end }}
      {{- if or (eq $app.kind "outside") (has $option $.known) (regexMatch "^(kafka|topic|function)\\." $option) }}
        {{- $_ := list (unset $app.options $option) (unset $app.secrets $option) }}
        {{- if kindIs "invalid" $value }}
        {{- else if eq $field "secrets" }}{{ $_ := set $app.secrets $option $value }}
        {{- else }}{{ $_ := set $app.options $option (include "leat.text" $value) }}
        {{- end }}
      {{- else if $.isOwn }}
        {{- fail (printf "%s: `%s` has no option `%s`; write it as `leat app info %s` does" $app.id $app.app $option $app.app) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* Gives an app its fused steps, as the option that crates/topology/src/plan/fuse.rs writes. */}}
{{- define "leat.takeSteps" }}
  {{- $app := .app }}
  {{- $steps := list }}
  {{- range $given := $app.steps }}
    {{- $name := printf "%s.%s" $app.prefixedStream (.label | default .app) }}
    {{- $spec := get $.catalog.apps .app | default dict }}
    {{- if not $spec.step }}
      {{- fail (printf "%s: `%s` is not a step that can be fused; make it an app of the stream" $name .app) }}
    {{- else if or (eq $app.kind "outside") (eq $app.role "source") }}
      {{- fail (printf "%s: only a processor or sink of Leat's own can have `steps`" $app.id) }}
    {{- end }}
    {{- $step := dict "id" $name "app" .app "kind" "stateless" "options" dict "secrets" dict }}
    {{- $_ := include "leat.takeOptions" (dict "app" $step "layer" $given "known" (concat $.catalog.everyApp $spec.options) "isOwn" true) }}
    {{- $steps = append $steps (dict "name" $name "app" .app "options" $step.options) }}
  {{- end }}
  {{- $_ := set $app "steps" $steps }}
  {{- with $steps }}{{ $_ := set $app.options "fused-steps" (toJson .) }}{{ end }}
{{- end }}
