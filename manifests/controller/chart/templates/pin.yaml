{{- if and (include "reroll.isOn" .Values.enabled) (include "reroll.pins" .) -}}
{{- if not (include "reroll.isOn" .Values.permissions.configMaps) }}
{{- fail "pin needs permissions.configMaps" }}
{{- end }}
{{- if and .Values.permissions.pinSecrets (not .Values.permissions.secrets) }}
{{- fail "permissions.pinSecrets needs permissions.secrets" }}
{{- end }}
{{- $name := include "reroll.name" . }}
{{- $uniqueName := include "reroll.uniqueName" . }}
apiVersion: v1
kind: Service
{{ include "reroll.metadata" (list . "-webhook" nil) }}
spec:
  selector:
    {{- include "reroll.selectorLabels" . | nindent 4 }}
  ports:
  - name: admission
    port: 443
    targetPort: admission
---
# The controller fills in caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $uniqueName }}
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
webhooks:
- name: pin.reroll.invalid
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: {{ $name }}-webhook
      namespace: {{ .Release.Namespace | quote }}
      port: 443
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [pods]
    scope: Namespaced
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" .Release.Namespace) (.Values.scope.ignoreNamespaces | default list) | uniq | toJson }}
    {{- with .Values.scope.namespaces }}
    - key: kubernetes.io/metadata.name
      operator: In
      values: {{ toJson . }}
    {{- end }}
    {{- include "reroll.namespaceExpressions" . | indent 4 }}
  {{- if semverCompare ">=1.28.0-0" .Capabilities.KubeVersion.Version }}
  matchConditions:
  - name: has-a-revision
    expression: >-
      has(object.metadata.labels) &&
      ['pod-template-hash', 'controller-revision-hash', 'rollouts-pod-template-hash'].exists(it, it in object.metadata.labels)
  {{- end }}
{{- if include "reroll.createsRoles" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $uniqueName }}-webhook
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ $uniqueName }}]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $uniqueName }}-webhook
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $uniqueName }}-webhook
{{ include "reroll.subjects" . }}
{{- end }}
{{- if and .Values.admissionPolicy (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $uniqueName }}-copies
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
  - name: is-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "reroll.account" . }}'
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [configmaps, secrets]
      scope: "*"
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [mutatingwebhookconfigurations]
      scope: "*"
  variables:
  - name: isWebhook
    expression: request.kind.kind == 'MutatingWebhookConfiguration'
  - name: new
    expression: dyn(object).webhooks[0]
  - name: old
    expression: dyn(oldObject).webhooks[0]
  validations:
  - expression: >-
      !variables.isWebhook || size(dyn(object).webhooks) == 1 && size(variables.new) == size(variables.old) &&
      variables.new.all(k, k == 'clientConfig' || k in variables.old && variables.new[k] == variables.old[k]) &&
      variables.new.clientConfig.?service == variables.old.clientConfig.?service
    message: this account may change only the webhook's caBundle
    reason: Forbidden
  - expression: >-
      variables.isWebhook ? true :
      request.namespace == '{{ .Release.Namespace }}' ? object.metadata.name.startsWith('{{ $name }}-') :
      request.namespace != 'kube-system' && object.metadata.name.matches('^reroll-pin-[0-9a-f]{12}-')
    message: this account may write only reroll's own copies and records
    reason: Forbidden
  - expression: request.kind.kind != 'Secret' || dyn(object).type == 'Opaque'
    message: this account may write only Secrets of the type Opaque
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $uniqueName }}-copies
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
spec:
  policyName: {{ $uniqueName }}-copies
  validationActions: [Deny]
{{- end }}
{{- end }}
