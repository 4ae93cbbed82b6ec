{{/* It begins the name of each object, also of those that the controller itself creates. */}}
{{- define "reroll.name" -}}
{{- $suffix := .Values.nameOverride | default (ternary .Chart.Name "" (contains "/charts/" .Template.BasePath)) }}
{{- $name := ternary .Release.Name (print .Release.Name "-" $suffix) (contains $suffix .Release.Name) }}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- define "reroll.account" -}}
{{ dig "serviceAccount" "name" "" .Values.AsMap | default (include "reroll.name" .) }}
{{- end }}

{{/* After helm upgrade --reuse-values a value may be absent, which must not count as false. */}}
{{- define "reroll.isOn" -}}
{{ if ne (toString .) "false" }}true{{ end }}
{{- end }}

{{- define "reroll.createsRoles" -}}
{{ include "reroll.isOn" (dig "rbac" "create" true .Values.AsMap) }}
{{- end }}

{{/* A dry run has no webhook. */}}
{{- define "reroll.pins" -}}
{{ if and .Values.pin (not .Values.dryRun) }}true{{ end }}
{{- end }}

{{/* `image` is a whole reference, or some of its parts. The rest comes from the chart's own image. */}}
{{- define "reroll.image" -}}
{{- $isWhole := kindIs "string" .Values.image }}
{{- $reference := ternary .Values.image (index .Chart.Annotations "reroll/image") $isWhole | splitList "@" }}
{{- $registry := regexFind `^([^/]*[.:][^/]*|localhost)/` (first $reference) }}
{{- $path := trimPrefix $registry (first $reference) | splitList ":" }}
{{- $image := dict "registry" $registry "repository" (first $path) "tag" (rest $path | join "") "digest" (rest $reference | join "") }}
{{- range $part, $value := ternary dict .Values.image $isWhole }}
{{- $_ := set $image $part ($value | default (get $image $part)) }}
{{- end }}
{{- with dig "global" "imageRegistry" "" .Values.AsMap | default $image.registry }}{{ trimSuffix "/" . }}/{{ end }}
{{- $image.repository }}{{ with $image.tag }}:{{ . }}{{ end }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* For an object outside the release's namespace, where releases of one name can meet. */}}
{{- define "reroll.uniqueName" -}}
{{ .Release.Namespace }}.{{ include "reroll.name" . }}-controller
{{- end }}

{{/* reroll status finds the controller by the first two. */}}
{{- define "reroll.selectorLabels" -}}
app.kubernetes.io/name: reroll
app.kubernetes.io/component: controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "reroll.labels" -}}
{{ merge (include "reroll.selectorLabels" . | fromYaml) (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* For an object in the release's namespace. It takes the chart's context, the end of the name, and more labels. */}}
{{- define "reroll.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ print (include "reroll.name" $root) (index . 1) | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- merge (include "reroll.labels" $root | fromYaml) (index . 2 | default dict) | toYaml | nindent 4 }}
{{- end }}

{{- define "reroll.subjects" -}}
subjects:
- kind: ServiceAccount
  name: {{ include "reroll.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* What it may do in each namespace that it serves. */}}
{{- define "reroll.rules" -}}
{{- $may := .Values.permissions }}
{{- $acts := not .Values.dryRun -}}
rules:
- apiGroups: [""]
  resources: [pods{{ if include "reroll.isOn" $may.configMaps }}, configmaps{{ end }}{{ if $may.secrets }}, secrets{{ end }}]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events{{ if and $acts $may.evictions }}, pods/eviction{{ end }}]
  verbs: [create]
- apiGroups: [apps]
  resources: [replicasets, controllerrevisions]
  verbs: [{{ if include "reroll.pins" . }}get, {{ end }}list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch{{ if $acts }}, patch{{ end }}]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch]
{{- if include "reroll.pins" . }}
- apiGroups: [""]
  resources: [configmaps{{ if $may.pinSecrets }}, secrets{{ end }}]
  verbs: [create, update]
{{- end }}
{{- if $may.jobs }}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch{{ if $acts }}, create{{ end }}]
{{- end }}
{{- if $may.csi }}
- apiGroups: [secrets-store.csi.x-k8s.io]
  resources: [secretproviderclasspodstatuses]
  verbs: [list, watch]
{{- end }}
{{- if $may.argoRollouts }}
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch{{ if $acts }}, patch{{ end }}]
{{- end }}
{{- if and $acts $may.argoApplications }}
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [list, patch]
{{- end }}
{{- if $may.leases }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, patch]
{{- end }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get{{ if not .Values.scope.namespaces }}, list, watch{{ end }}]
{{- end }}

{{/* scope.namespaceSelector as a list of matchExpressions. It reads the syntax of --namespace-selector. */}}
{{- define "reroll.namespaceExpressions" -}}
{{- range regexFindAll `[^,(]+(\([^)]*\))?` (.Values.scope.namespaceSelector | replace ":" "=") -1 }}
{{- $term := trim . | trimSuffix "=*" }}
{{- $words := regexFindAll `[^\s=!(),]+` $term -1 }}
- key: {{ first $words | quote }}
{{- if contains "(" $term }}
  operator: {{ ternary "In" "NotIn" (eq (index $words 1) "in") }}
  values: {{ slice $words 2 | default (list "") | toJson }}
{{- else if contains "=" $term }}
  operator: {{ ternary "NotIn" "In" (contains "!=" $term) }}
  values: {{ rest $words | default (list "") | toJson }}
{{- else }}
  operator: {{ ternary "DoesNotExist" "Exists" (hasPrefix "!" $term) }}
{{- end }}
{{- end }}
{{- end }}
