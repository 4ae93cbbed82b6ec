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
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, patch]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch]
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
