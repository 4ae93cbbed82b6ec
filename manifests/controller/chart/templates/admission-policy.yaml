{{- $isPossible := and (empty .Values.scope.namespaces) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- if and (include "reroll.isOn" .Values.enabled) .Values.admissionPolicy $isPossible -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "reroll.uniqueName" . }}
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
spec:
  matchConditions:
  - name: is-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "reroll.account" . }}'
  {{- .Files.Get "admission-rules.yaml" | fromYaml | toYaml | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "reroll.uniqueName" . }}
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
spec:
  policyName: {{ include "reroll.uniqueName" . }}
  validationActions: [Deny]
{{- end }}
