{{- /* Leat's rule for what is secret (crates/core/src/secret), with its words from the catalog.
Each test takes the catalog and a text, and gives `yes` or nothing. */}}

{{- define "leat.isSecretName" }}
  {{- $catalog := first . }}
  {{- $letters := regexReplaceAll "[^a-z0-9]" (last . | lower) "" }}
  {{- $isPublic := regexMatch (printf "(%s)$" (join "|" $catalog.publicEndings)) $letters }}
  {{- if and (regexMatch (join "|" $catalog.secretWords) $letters) (not $isPublic) }}yes{{ end }}
{{- end }}

{{- define "leat.hasUrlSecret" }}
  {{- $catalog := first . }}
  {{- /* What follows a port is a path or a query, where an @ ends no password. */}}
  {{- $text := regexReplaceAll "://[^/@ ]*:[0-9]*[/? ]" (last .) " " }}
  {{- if regexMatch "://[^/:@ ]*:[^@]+@" $text }}yes{{ end }}
  {{- range regexFindAll "[?&;][\\w.%\\[\\]-]+=[^&'\"= ][^&;?'\" ]*" (last .) -1 }}
    {{- $name := regexFind "[\\w.%\\[\\]-]+" . }}
    {{- $letters := regexReplaceAll "[^a-z0-9]" (lower $name) "" }}
    {{- $value := regexReplaceAll "^[^=]*=" . "" }}
    {{- if include "leat.isSecretName" (list $catalog $name) }}yes{{ end }}
    {{- if regexMatch (printf "(%s)$" (join "|" $catalog.credentialEndings)) $letters }}yes{{ end }}
    {{- if hasKey $catalog.secretParameters $letters }}
      {{- if ge (len $value) (get $catalog.secretParameters $letters | int) }}yes{{ end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "leat.stateTokenName" }}{{ .Release.Name }}-state-token{{ end }}
