apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "reroll.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "reroll.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "reroll.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "reroll.name" . | quote }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      # A container named reroll would be taken for the sidecar.
      - name: controller
        image: {{ quote .Values.image }}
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
        {{- if include "reroll.ignoresConfigMaps" . }}
        - --resources-to-ignore=configMaps
        {{- end }}
        {{- if .Values.autoReloadAll }}
        - --auto-reload-all
        {{- end }}
        {{- if .Values.pin }}
        - --pin
        {{- if .Values.permissions.pinSecrets }}
        - --pin-secrets
        {{- end }}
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
        {{- if .Values.pin }}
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
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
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
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "reroll.labels" . | nindent 12 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "reroll.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "reroll.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "reroll.labels" . | nindent 6 }}
{{- end }}
