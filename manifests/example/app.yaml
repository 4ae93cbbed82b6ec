# Install it with: reroll inject --image reroll:dev app.yaml | kubectl apply -f -
# Editing `greeting` then restarts the pod once. Editing `notes` restarts nothing, since the pod does not use it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  greeting: hello
  notes: not used by the pod
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: app
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  annotations:
    reroll/auto: "true"
spec:
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
    spec:
      serviceAccountName: app
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: app
        image: busybox:1
        command: [sh, -c, 'trap "exit 0" TERM; echo "$GREETING"; sleep 365d & wait']
        env:
        - name: GREETING
          valueFrom:
            configMapKeyRef:
              name: app
              key: greeting
        resources:
          requests: {cpu: 10m, memory: 16Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
