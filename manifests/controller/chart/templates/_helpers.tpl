{{/* It begins the name of each object, also of those that the controller itself creates. */}}
{{- define "reroll.name" -}}
{{ .Release.Name | replace "." "-" }}
{{- end }}

{{/* For an object outside the release's namespace, where releases of one name can meet. */}}
{{- define "reroll.uniqueName" -}}
{{ .Release.Namespace }}.{{ include "reroll.name" . }}-controller
{{- end }}

{{/* reroll status finds the controller by the first two. */}}
{{- define "reroll.labels" -}}
app.kubernetes.io/name: reroll
app.kubernetes.io/component: controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "reroll.subjects" -}}
subjects:
- kind: ServiceAccount
  name: {{ include "reroll.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* After helm upgrade --reuse-values the value may be absent, which must not count as false. */}}
{{- define "reroll.ignoresConfigMaps" -}}
{{ if eq (toString .Values.permissions.configMaps) "false" }}true{{ end }}
{{- end }}

{{/* What it may do in each namespace that it serves. */}}
{{- define "reroll.rules" -}}
{{- $may := .Values.permissions -}}
rules:
- apiGroups: [""]
  resources: [pods{{ if not (include "reroll.ignoresConfigMaps" .) }}, configmaps{{ end }}{{ if $may.secrets }}, secrets{{ end }}]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events{{ if $may.evictions }}, pods/eviction{{ end }}]
  verbs: [create]
- apiGroups: [apps]
  resources: [replicasets, controllerrevisions]
  verbs: [{{ if .Values.pin }}get, {{ end }}list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, patch]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch]
{{- if .Values.pin }}
- apiGroups: [""]
  resources: [configmaps{{ if $may.pinSecrets }}, secrets{{ end }}]
  verbs: [create, update]
{{- end }}
{{- if $may.jobs }}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch, create]
{{- end }}
{{- if $may.csi }}
- apiGroups: [secrets-store.csi.x-k8s.io]
  resources: [secretproviderclasspodstatuses]
  verbs: [list, watch]
{{- end }}
{{- if $may.argoRollouts }}
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch, patch]
{{- end }}
{{- if $may.argoApplications }}
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [list, patch]
{{- end }}
{{- if $may.leases }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, patch]
{{- end }}
{{- if .Values.scope.namespaceSelector }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
{{- end }}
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
