{{- /*
From the values to the apps, by the rules of `leat run` (crates/topology/src/plan). It gives JSON: {"apps": […]}.
An app is its values merged over the defaults, with `options` as text and complete, and with:
  id        <stream>.<label>, after any topic-prefix
  name      of its objects
  kind      stateless, stateful, or outside for one with an image of its own
  role      as in `leat app list`; an outside app has none
  inputs    the topics that it reads, and `others` those beside them, such as the table of a join
  steps     that are fused into it, each with its `name`
  port      if it takes HTTP requests
*/}}
{{- define "leat.plan" }}
  {{- $catalog := .Files.Get "files/apps.yaml" | fromYaml }}
  {{- range $name, $spec := .Values.catalog }}
    {{- if hasKey $catalog.apps $name }}{{ fail (printf "catalog.%s: Leat has an app of this name" $name) }}{{ end }}
    {{- $_ := set $catalog.apps $name $spec }}
  {{- end }}
  {{- $apps := list }}
  {{- range $name, $stream := .Values.streams }}
    {{- $ofStream := list }}
    {{- range $index, $_ := $stream.apps }}
      {{- $app := dict }}
      {{- $isSource := not (or $index $stream.from $stream.unwired) }}
      {{- $_ := include "leat.configure" (dict "root" $ "catalog" $catalog "stream" $name "given" . "app" $app "isSource" $isSource) }}
      {{- $ofStream = append $ofStream $app }}
    {{- end }}
    {{- $_ := include "leat.wire" (dict "stream" $stream "apps" $ofStream) }}
    {{- $_ := include "leat.listApps" (dict "stream" (first $ofStream).prefixedStream "apps" $ofStream) }}
    {{- $apps = concat $apps $ofStream }}
  {{- end }}
  {{- $_ := include "leat.agreeOnTopics" $apps }}
  {{- $_ := include "leat.agreeOnFormats" $apps }}
  {{- $_ := include "leat.agreeOnTopicSettings" $apps }}
  {{- $_ := include "leat.checkTogether" (dict "root" . "catalog" $catalog "apps" $apps) }}
  {{- dict "apps" $apps | toJson }}
{{- end }}

{{- /* Gives each app of a stream its label, topics and group, unless its options have them. */}}
{{- define "leat.wire" }}
  {{- $stream := .stream }}
  {{- $input := $stream.from | default "" }}
  {{- $last := sub (len .apps) 1 }}
  {{- range $index, $app := .apps }}
    {{- $pipes := and (lt $index $last) (not $stream.unwired) }}
    {{- $output := ternary $app.id ($stream.to | default "") $pipes }}
    {{- $wiring := dict "label" $app.id }}
    {{- with $input }}{{ $_ := set $wiring "input" . }}{{ end }}
    {{- with $output }}{{ $_ := set $wiring "output" . }}{{ end }}
    {{- if eq $app.kind "outside" }}
      {{- if or $input $app.options.input }}{{ $_ := set $wiring "group" $app.id }}{{ end }}
    {{- else if and (ne $app.role "source") (not (hasKey $app.options "group")) }}
      {{- $_ := merge $wiring (dict "group" $app.id "take-over-from" $app.prefixedStream) }}
    {{- end }}
    {{- $_ := merge $app.options $wiring }}
    {{- $_ := set $app "inputs" ($app.options.input | default "" | nospace | splitList "," | compact) }}
    {{- $_ := include "leat.checkPlace" $app }}
    {{- $input = ternary $app.options.output "" $pipes }}
  {{- end }}
{{- end }}

{{- /* Tells each app of the others, by which it knows an edit of its stream (crates/topology/src/stream_apps.rs). */}}
{{- define "leat.listApps" }}
  {{- $listed := list }}
  {{- range $app := .apps }}
    {{- $place := dict "name" .id "app" .app }}
    {{- with .inputs }}{{ $_ := merge $place (dict "inputs" (sortAlpha (uniq .)) "group" $app.options.group) }}{{ end }}
    {{- with .others }}{{ $_ := set $place "others" . }}{{ end }}
    {{- with .options.output }}{{ $_ := set $place "output" . }}{{ end }}
    {{- range .steps }}{{ $_ := set $place "steps" (append ($place.steps | default list) .name) }}{{ end }}
    {{- if eq .kind "outside" }}{{ $_ := set $place "outside" true }}{{ end }}
    {{- $listed = append $listed $place }}
  {{- end }}
  {{- $json := dict "stream" .stream "apps" $listed | toJson }}
  {{- /* Another pod may lack the variable that a placeholder names. */}}
  {{- if not (contains "${" $json) }}
    {{- range .apps }}{{ if ne .kind "outside" }}{{ $_ := set .options "stream-apps" $json }}{{ end }}{{ end }}
  {{- end }}
{{- end }}

{{- /* A writer's settings win over a reader's, and those over what a table needs (plan/topic_settings.rs). */}}
{{- define "leat.agreeOnTopicSettings" }}
  {{- $requests := list }}
  {{- range $app := . }}
    {{- range .tableOptions }}
      {{- range get $app.options . | nospace | splitList "," | compact }}
        {{- $requests = append $requests (list . $app.tableTopicSettings) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range $app := . }}
    {{- if ne .kind "outside" }}{{ range concat .inputs .others }}{{ $requests = append $requests (list . $app.options) }}{{ end }}{{ end }}
  {{- end }}
  {{- range . }}
    {{- if and (ne .kind "outside") .options.output }}{{ $requests = append $requests (list .options.output .options) }}{{ end }}
  {{- end }}
  {{- $agreed := dict }}
  {{- range $request := $requests }}
    {{- range $option, $value := last $request }}
      {{- if and (hasPrefix "topic." $option) (not (contains "${" (print $value (first $request)))) }}
        {{- $_ := set $agreed (first $request) (set (get $agreed (first $request) | default dict) (trimPrefix "topic." $option) $value) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range $app := . }}
    {{- $own := dict }}
    {{- range concat .inputs .others (list (get .options "output")) }}
      {{- if hasKey $agreed . }}{{ $_ := set $own . (get $agreed .) }}{{ end }}
    {{- end }}
    {{- with $own }}{{ $_ := merge $app.options (dict "topic-settings" (toJson .)) }}{{ end }}
  {{- end }}
{{- end }}

{{- /* Whichever app starts first creates a topic, so its writers and readers must all ask for the same one. */}}
{{- define "leat.agreeOnTopics" }}
  {{- $partitions := dict }}
  {{- $largestBody := 0 }}
  {{- range $app := . }}
    {{- $own := get .options "partitions" | trim | atoi }}
    {{- $instances := .autoscaling | default dict | dig "maxReplicas" .replicas | int }}
    {{- $forInput := max (get .options "input-partitions" | trim | atoi | default $own) (ternary $instances 0 (gt $instances 1)) }}
    {{- range .inputs }}{{ $_ := set $partitions . (max $forInput (get $partitions .)) }}{{ end }}
    {{- with $output := .options.output }}
      {{- $_ := set $partitions $output (max $own (get $partitions $output)) }}
    {{- end }}
    {{- $largestBody = max $largestBody (include "leat.bytes" (get .options .maxBody) | atoi) }}
  {{- end }}
  {{- /* The two sides of a join must have the same count, so one that was given none follows the other. */}}
  {{- range . }}
    {{- if and .inputs .others }}
      {{- $sides := list (first .inputs) (first .others) }}
      {{- with $count := get $partitions (first $sides) | default (get $partitions (last $sides)) }}
        {{- range $sides }}{{ $_ := set $partitions . (get $partitions . | default $count) }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range $app := . }}
    {{- $input := first .inputs | default "" }}
    {{- with get $partitions (get .options "output") }}{{ $_ := set $app.options "partitions" (toString .) }}{{ end }}
    {{- with get $partitions $input }}{{ $_ := set $app.options "input-partitions" (toString .) }}{{ end }}
    {{- with $largestBody }}{{ $_ := merge $app.options (dict "max-record-size" (toString .)) }}{{ end }}
  {{- end }}
{{- end }}
