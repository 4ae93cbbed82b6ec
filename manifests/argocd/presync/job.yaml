apiVersion: batch/v1
kind: Job
metadata:
  name: reroll-check
  annotations:
    argocd.argoproj.io/hook: PreSync
spec:
  backoffLimit: 0
  # Without a deadline, a Pod that cannot start would make the sync wait for ever.
  activeDeadlineSeconds: 300
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
      - name: check
        image: reroll:dev
        args: [check, /next]
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests: {cpu: 10m, memory: 16Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: next, mountPath: /next, readOnly: true}
      volumes:
      - name: next
        configMap: {name: reroll-check}
