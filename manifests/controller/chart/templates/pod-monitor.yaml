{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "reroll.name" . }}-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "reroll.labels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "reroll.labels" . | nindent 6 }}
  podMetricsEndpoints:
  - port: metrics
    # A series about a workload keeps that workload's namespace.
    honorLabels: true
{{- end }}
