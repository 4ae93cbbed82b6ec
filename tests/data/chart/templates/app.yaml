apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  a: {{ .Values.a | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-account
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    release: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      release: {{ .Release.Name }}
  template:
    metadata:
      # As in many charts, this is null by default. Helm then applies a field that reroll also writes to.
      annotations:
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      labels:
        release: {{ .Release.Name }}
    spec:
      serviceAccountName: {{ .Release.Name }}-account
      dnsPolicy: Default
      terminationGracePeriodSeconds: 1
      containers:
      - name: app
        image: busybox:test
        command: [sh, -c, 'trap exit TERM; echo "a=$a"; sleep 365d & wait']
        envFrom:
        - configMapRef:
            name: {{ .Release.Name }}
