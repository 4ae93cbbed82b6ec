{{- if and .Values.scope.namespaces .Values.scope.namespaceSelector }}
{{- fail "set scope.namespaces or scope.namespaceSelector, and not both" }}
{{- end }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.scope.namespaces) }}
{{- range $namespace := .Values.scope.namespaces | default (list "") }}
{{- if not (has $namespace ($.Values.scope.ignoreNamespaces | default list)) }}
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
  kind: {{ $kind }}
  name: {{ include "reroll.uniqueName" $ }}
{{ include "reroll.subjects" $ }}
{{- end }}
{{- end }}
