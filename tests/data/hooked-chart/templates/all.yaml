# The Secret is a hook, so that a migration can read it before the Deployment changes.
apiVersion: v1
kind: Secret
metadata: {name: s, annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-5", helm.sh/hook-delete-policy: before-hook-creation}}
stringData: {k: "conf-{{ .Values.conf }}"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "0", helm.sh/hook-delete-policy: before-hook-creation}}
spec:
  template:
    spec:
      restartPolicy: Never
      dnsPolicy: Default
      containers: [{name: job, image: busybox:test, command: [sleep, "{{ .Values.wait }}"]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  annotations:
    reloader.stakater.com/auto: "true"
    reroll/debounce: 1s
    reroll/min-interval: 0s
spec:
  replicas: 1
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 0
      dnsPolicy: Default
      containers:
      - name: app
        image: busybox:test
        command: [sh, -c, 'echo a=code-{{ .Values.code }}/$K; sleep 86400']
        env: [{name: K, valueFrom: {secretKeyRef: {name: s, key: k}}}]
