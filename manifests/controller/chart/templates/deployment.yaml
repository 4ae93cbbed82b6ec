{{- if include "reroll.isOn" .Values.enabled -}}
apiVersion: apps/v1
kind: Deployment
{{ include "reroll.metadata" (list . "" nil) }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "reroll.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "reroll.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "reroll.account" . | quote }}
      securityContext:
        {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- mergeOverwrite $restricted (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      containers:
      # A container named reroll would be taken for the sidecar.
      - name: controller
        image: {{ include "reroll.image" . | quote }}
        imagePullPolicy: {{ .Values.imagePullPolicy }}
        args:
        - controller
        - --name={{ include "reroll.name" . }}
        {{- with .Values.scope.namespaces }}
        - --namespaces={{ join "," . }}
        {{- end }}
        {{- with .Values.scope.namespaceSelector }}
        - {{ print "--namespace-selector=" . | quote }}
        {{- end }}
        {{- with .Values.scope.ignoreNamespaces }}
        - --namespaces-to-ignore={{ join "," . }}
        {{- end }}
        {{- with .Values.scope.resourceSelector }}
        - {{ print "--resource-label-selector=" . | quote }}
        {{- end }}
        {{- if not (include "reroll.isOn" .Values.permissions.configMaps) }}
        - --resources-to-ignore=configMaps
        {{- end }}
        {{- if .Values.autoReloadAll }}
        - --auto-reload-all
        {{- end }}
        {{- if include "reroll.pins" . }}
        - --pin
        {{- if .Values.permissions.pinSecrets }}
        - --pin-secrets
        {{- end }}
        {{- end }}
        {{- if .Values.dryRun }}
        - --dry-run
        {{- end }}
        {{- range $name, $value := .Values.defaults }}
        - {{ print "--default=" $name "=" $value | quote }}
        {{- end }}
        {{- if .Values.permissions.jobs }}
        - --create-jobs
        {{- end }}
        {{- if .Values.permissions.csi }}
        - --enable-csi-integration
        {{- end }}
        {{- if not .Values.permissions.secrets }}
        - --no-secrets
        {{- end }}
        {{- if ne (.Values.webhook.format | default "text") "text" }}
        - --webhook-format={{ .Values.webhook.format }}
        {{- end }}
        {{- if .Values.webhook.caConfigMapName }}
        - --webhook-ca-file=/webhook/ca.crt
        {{- end }}
        - --max-rollouts={{ int .Values.maxRollouts }}
        - --progress-deadline={{ .Values.progressDeadline }}
        - --log-format={{ .Values.logFormat }}
        - --log-level={{ .Values.logLevel }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: REROLL_NAMESPACE
          value: {{ quote .Release.Namespace }}
        {{- with .Values.webhook.secretName }}
        - name: REROLL_WEBHOOK_URL
          valueFrom:
            secretKeyRef:
              name: {{ quote . }}
              key: url
        {{- end }}
        {{- with .Values.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - name: metrics
          containerPort: 9736
        {{- if include "reroll.pins" . }}
        - name: admission
          containerPort: 9737
        {{- end }}
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          {{- $restricted = dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          {{- mergeOverwrite $restricted (.Values.securityContext | default dict) | toYaml | nindent 10 }}
      {{- with .Values.webhook.caConfigMapName }}
        volumeMounts:
        - name: webhook
          mountPath: /webhook
          readOnly: true
      volumes:
      - name: webhook
        configMap:
          name: {{ quote . }}
      {{- end }}
      topologySpreadConstraints:
      {{- $selector := dict "labelSelector" (dict "matchLabels" (include "reroll.selectorLabels" . | fromYaml)) }}
      {{- $acrossNodes := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
      {{- range .Values.topologySpreadConstraints | default (list $acrossNodes) }}
      {{- ternary . (merge (deepCopy .) $selector) (hasKey . "labelSelector") | list | toYaml | nindent 6 }}
      {{- end }}
      {{- with concat (dig "global" "imagePullSecrets" list .Values.AsMap | default list) (.Values.imagePullSecrets | default list) }}
      imagePullSecrets:
      {{- range . }}
      - name: {{ if kindIs "string" . }}{{ quote . }}{{ else }}{{ quote .name }}{{ end }}
      {{- end }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "reroll.metadata" (list . "" nil) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "reroll.selectorLabels" . | nindent 6 }}
{{- end }}
{{- end }}
