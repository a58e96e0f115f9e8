{{- /* Tells each app how the topics that it reads are encoded (crates/topology/src/plan/formats.rs).
An app that passes records on has its format from its own input, so each one that does takes another round. */}}
{{- define "leat.agreeOnFormats" }}
  {{- $apps := . }}
  {{- $rounds := list 0 }}
  {{- range $apps }}{{ if .passesRecordsOn }}{{ $rounds = append $rounds 0 }}{{ end }}{{ end }}
  {{- range $rounds }}
    {{- range $writer := $apps }}
      {{- $given := dict }}
      {{- range list "input-format" "output-format" "key-format" "output-key-format" "envelope" }}
        {{- $_ := set $given . (get $writer.options . | trim | lower) }}
      {{- end }}
      {{- $value := get $given "output-format" }}
      {{- $envelope := ternary "" $given.envelope (eq $given.envelope "none") }}
      {{- $hasSchema := not (has (get $given "input-format") (list "" "json" "long" "int" "double")) }}
      {{- $encodesKeys := or (not (has $value (list "" "json"))) (eq $writer.role "source") }}
      {{- if and $writer.passesRecordsOn (not $value) (or $hasSchema $envelope) }}
        {{- $value = get $given "input-format" }}
        {{- $encodesKeys = true }}
      {{- else }}
        {{- $envelope = "" }}
      {{- end }}
      {{- $key := get $given "output-key-format" | default (ternary (get $given "key-format") "" $encodesKeys) }}
      {{- if and $writer.options.output (or $value $key $envelope) }}
        {{- range $reader := $apps }}
          {{- $told := dict }}
          {{- if eq $reader.kind "outside" }}
          {{- else if eq (first $reader.inputs | default "") $writer.options.output }}
            {{- /* With fused steps, these options say what the last of those writes. */}}
            {{- if not $reader.steps }}{{ $told = dict "input-format" $value "key-format" $key "envelope" $envelope }}{{ end }}
          {{- else if has $writer.options.output $reader.others }}
            {{- $told = dict "other-format" $value "other-key-format" $key "envelope" $envelope }}
          {{- end }}
          {{- range $option, $format := $told }}{{ with $format }}{{ $_ := merge $reader.options (dict $option .) }}{{ end }}{{ end }}
          {{- /* Credentials must not go to another registry than their own. */}}
          {{- $hasRegistry := contains " schema-registry" (print " " (keys $reader.options $reader.secrets | join " ")) }}
          {{- if and $told (without (list $value $key) "" "json") (not $hasRegistry) }}
            {{- range $field := list "options" "secrets" }}
              {{- range $option, $setting := get $writer $field }}
                {{- if hasPrefix "schema-registry" $option }}{{ $_ := set (get $reader $field) $option $setting }}{{ end }}
              {{- end }}
            {{- end }}
          {{- end }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
