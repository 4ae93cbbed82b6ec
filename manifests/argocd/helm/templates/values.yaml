{{- /* Helm merges maps, but replaces lists. So add the user's items to each of reroll's lists. */ -}}
{{- $ours := .Files.Get "reroll.yaml" | fromYaml }}
{{- $safeVolumes := "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" }}
{{- if dig "reroll" "presync" false .Values.AsMap }}
  {{- $hook := .Files.Get "presync.yaml" | fromYaml }}
  {{- $_ := set $ours "extraObjects" (concat $ours.extraObjects $hook.extraObjects) }}
{{- end }}
{{- $_ := set $ours "extraObjects" (concat $ours.extraObjects (.Values.extraObjects | default list)) }}
{{- range $name, $section := omit $ours "extraObjects" }}
  {{- $theirs := get $.Values $name | default dict }}
  {{- with $resources := dig "reroll" "resources" false $.Values.AsMap }}
    {{- range $container := $section.initContainers }}
      {{- $_ := set $container "resources" $resources }}
    {{- end }}
  {{- end }}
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
  {{- /* The autoscaler's annotation is a list too, in one string. */ -}}
  {{- $global := dig "global" "podAnnotations" $safeVolumes "" $.Values.AsMap }}
  {{- $listed := get ($theirs.podAnnotations | default dict) $safeVolumes | default $global }}
  {{- if and $listed $section.podAnnotations }}
    {{- $_ := set $section.podAnnotations $safeVolumes (append (splitList "," $listed) "reroll-state" | uniq | join ",") }}
  {{- end }}
{{- end }}
{{ toYaml $ours }}
