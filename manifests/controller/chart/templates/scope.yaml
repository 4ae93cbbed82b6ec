{{- if and (include "reroll.isOn" .Values.enabled) (include "reroll.createsRoles" .) -}}
{{- if and .Values.scope.namespaces .Values.scope.namespaceSelector }}
{{- fail "set scope.namespaces or scope.namespaceSelector, and not both" }}
{{- end }}
{{- $existing := dig "rbac" "existingClusterRole" "" .Values.AsMap }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.scope.namespaces) }}
{{- range $namespace := .Values.scope.namespaces | default (list "") }}
{{- if not (has $namespace ($.Values.scope.ignoreNamespaces | default list)) }}
{{- if not $existing }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "reroll.uniqueName" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "reroll.labels" $ | nindent 4 }}
{{ include "reroll.rules" $ }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "reroll.uniqueName" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "reroll.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ ternary $kind "ClusterRole" (empty $existing) }}
  name: {{ $existing | default (include "reroll.uniqueName" $) | quote }}
{{ include "reroll.subjects" $ }}
{{- end }}
{{- end }}
{{- if and (empty .Values.scope.namespaces) (include "reroll.isOn" (dig "rbac" "aggregate" true .Values.AsMap)) }}
---
# So that whoever may view a namespace can run reroll status for it. admin and edit include view.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "reroll.uniqueName" . }}-view
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [reroll-status]
  verbs: [get, list]
{{- end }}
{{- end }}
