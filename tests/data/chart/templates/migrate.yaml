{{- if .Values.migrate }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  labels:
    release: {{ .Release.Name }}
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-weight: "-5"
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      dnsPolicy: Default
      containers:
      - name: migrate
        image: busybox:test
        command: [sleep, "1"]
        envFrom:
        - configMapRef:
            name: {{ .Release.Name }}
            optional: true
{{- end }}
