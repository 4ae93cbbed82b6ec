{{- if include "reroll.isOn" .Values.enabled -}}
{{- $name := include "reroll.name" . -}}
{{- if include "reroll.isOn" (dig "serviceAccount" "create" true .Values.AsMap) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "reroll.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
  {{- with dig "serviceAccount" "annotations" dict .Values.AsMap }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if include "reroll.createsRoles" . }}
---
# Its key, its records and its election. A Role cannot limit `create` to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "reroll.metadata" (list . "-state" nil) }}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ $name }}-key]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, create, patch, delete]
- apiGroups: [""]
  resources: [pods, namespaces]
  verbs: [get]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name }}-leader]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "reroll.metadata" (list . "-state" nil) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-state
{{ include "reroll.subjects" . }}
{{- end }}
{{- end }}
