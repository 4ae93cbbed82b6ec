{{- /* Helm merges maps, but replaces lists. So add the user's items to each of reroll's lists. */ -}}
{{- $ours := .Files.Get "reroll.yaml" | fromYaml }}
{{- if dig "reroll" "presync" false .Values.AsMap }}
  {{- $hook := .Files.Get "presync.yaml" | fromYaml }}
  {{- $_ := set $ours "extraObjects" (concat $ours.extraObjects $hook.extraObjects) }}
{{- end }}
{{- $_ := set $ours "extraObjects" (concat $ours.extraObjects (.Values.extraObjects | default list)) }}
{{- range $name, $section := omit $ours "extraObjects" }}
  {{- $theirs := get $.Values $name | default dict }}
  {{- range $field, $value := $section }}
    {{- $own := get $theirs $field }}
    {{- if not $own }}
    {{- else if kindIs "slice" $value }}
      {{- $_ := set $section $field (concat $value $own) }}
    {{- else if kindIs "map" $value }}
      {{- $_ := set $section $field (mergeOverwrite $value $own) }}
    {{- else }}
      {{- $_ := set $section $field $own }}
    {{- end }}
  {{- end }}
{{- end }}
{{ toYaml $ours }}
