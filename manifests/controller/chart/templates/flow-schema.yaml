{{- $isPossible := and (empty .Values.scope.namespaces) (semverCompare ">=1.29.0-0" .Capabilities.KubeVersion.Version) }}
{{- if and (include "reroll.isOn" .Values.enabled) (include "reroll.isOn" .Values.flowSchema) $isPossible -}}
# The leader must renew its Lease even while the priority level of its other requests is full. A rule cannot name one Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "reroll.uniqueName" . }}
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
spec:
  matchingPrecedence: 250
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: {{ include "reroll.account" . | quote }}
        namespace: {{ .Release.Namespace | quote }}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, patch]
      namespaces:
      - {{ .Release.Namespace | quote }}
{{- end }}
