{{- if include "reroll.isOn" .Values.enabled -}}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "reroll.metadata" (list . "-controller" .Values.podMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "reroll.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
  - port: metrics
    # A series about a workload keeps that workload's namespace.
    honorLabels: true
{{- end }}
{{- if dig "serviceMonitor" "enabled" false .Values.AsMap }}
---
apiVersion: v1
kind: Service
{{ include "reroll.metadata" (list . "-metrics" nil) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "reroll.selectorLabels" . | nindent 4 }}
  ports:
  - name: metrics
    port: 9736
    targetPort: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "reroll.metadata" (list . "-controller" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "reroll.selectorLabels" . | nindent 6 }}
  endpoints:
  - port: metrics
    honorLabels: true
{{- end }}
{{- if dig "alerts" "enabled" false .Values.AsMap }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "reroll.metadata" (list . "" .Values.alerts.labels) }}
spec:
  {{- (.Files.Get "alerts.yaml" | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
{{- if dig "dashboard" "enabled" false .Values.AsMap }}
---
apiVersion: v1
kind: ConfigMap
{{ include "reroll.metadata" (list . "-dashboard" (.Values.dashboard.labels | default (dict "grafana_dashboard" "1"))) }}
data:
  reroll.json: {{ .Files.Get "dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
{{- end }}
