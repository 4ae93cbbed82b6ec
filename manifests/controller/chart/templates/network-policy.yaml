{{- if and (include "reroll.isOn" .Values.enabled) (dig "networkPolicy" "enabled" false .Values.AsMap) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "reroll.metadata" (list . "" nil) }}
spec:
  podSelector:
    matchLabels:
      {{- include "reroll.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports:
    - port: metrics
    {{- if include "reroll.pins" . }}
    - port: admission
    {{- end }}
    {{- with .Values.networkPolicy.from }}
    from:
      {{- toYaml . | nindent 4 }}
    {{- end }}
  egress:
  {{- with .Values.networkPolicy.egress }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  - ports:
    - {port: 443}
    - {port: 6443}
    - {port: 53}
    - {port: 53, protocol: UDP}
  {{- end }}
{{- end }}
