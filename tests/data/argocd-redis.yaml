# A stand-in for Argo CD's Redis, with its password.
apiVersion: v1
kind: Secret
metadata:
  name: argocd-redis
stringData:
  auth: first
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-redis
  annotations: {}
spec:
  selector: {matchLabels: &labels {app.kubernetes.io/name: argocd-redis}}
  template:
    metadata: {labels: *labels}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: redis
        image: busybox:test
        command: [sleep, 365d]
        env:
        - name: REDIS_PASSWORD
          valueFrom: {secretKeyRef: {name: argocd-redis, key: auth}}
