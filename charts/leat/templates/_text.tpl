{{- /* An option's value as text. Helm reads every number as a float, which would print a million as 1e+06. */}}
{{- define "leat.text" }}
  {{- if kindIs "string" . }}{{ . }}
  {{- else if kindIs "slice" . }}
    {{- range $index, $item := . }}{{ if $index }},{{ end }}{{ include "leat.text" $item }}{{ end }}
  {{- else }}{{ toJson . }}
  {{- end }}
{{- end }}

{{- /*
A container's argument that arrives as it is. The kubelet expands $(NAME) and turns $$ into $, so those dollars are
doubled. Helm deletes the words that Go prints for a missing value, so they are written with an escape.
*/}}
{{- define "leat.argument" }}
  {{- regexReplaceAll "(\\$\\$+)|(\\$)(\\()" . "${1}${1}${2}${2}${3}" | quote | replace "<no value>" "\\u003cno value>" }}
{{- end }}

{{- /* The variable that sets an option. */}}
{{- define "leat.variable" }}
  {{- printf "LEAT_%s" (upper . | replace "-" "_" | replace "." "_") }}
{{- end }}

{{- /* Takes an app, an option and its default. */}}
{{- define "leat.port" }}
  {{- $app := index . 0 }}
  {{- $port := get $app.options (index . 1) | default (index . 2) | toString | trim | atoi }}
  {{- if or (lt $port 1) (gt $port 65535) }}
    {{- fail (printf "%s: `%s` must be a number from 1 to 65535" $app.id (index . 1)) }}
  {{- end }}
  {{- $port }}
{{- end }}

{{- /* A size such as 500KB or 4MiB, in bytes. What is no size is left for the app to judge. */}}
{{- define "leat.bytes" }}
  {{- $text := nospace . | lower }}
  {{- $units := dict "" 1 "k" 1000 "m" 1000000 "g" 1000000000 "ki" 1024 "mi" 1048576 "gi" 1073741824 }}
  {{- if regexMatch "^[0-9]+(\\.[0-9]+)?([kmg]i?)?b?$" $text }}
    {{- mulf (regexFind "^[0-9.]+" $text) (get $units (regexFind "[kmg]i?" $text)) | int64 }}
  {{- end }}
{{- end }}

{{- /* Takes an app, an option that is a duration, and its default. Gives whole seconds, rounded up. */}}
{{- define "leat.seconds" }}
  {{- $app := index . 0 }}
  {{- $text := get $app.options (index . 1) | default (index . 2) | nospace }}
  {{- $part := "[0-9]+(\\.[0-9]+)?(ms|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|hrs?|h))?" }}
  {{- if not (regexMatch (printf "^(%s)+$" $part) $text) }}
    {{- fail (printf "%s: `%s` must be a duration such as 500ms, 8s or 5m" $app.id (index . 1)) }}
  {{- end }}
  {{- $units := dict "" 0.001 "ms" 0.001 "s" 1 "m" 60 "h" 3600 }}
  {{- $seconds := 0 }}
  {{- range regexFindAll $part $text -1 }}
    {{- $seconds = addf $seconds (mulf (regexFind "^[0-9.]+" .) (get $units (regexFind "ms|[smh]" .))) }}
  {{- end }}
  {{- ceil $seconds | int64 }}
{{- end }}
