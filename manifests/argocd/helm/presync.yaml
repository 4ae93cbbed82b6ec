# Written by tests/manifests from the output of reroll inject. Do not edit.
extraObjects:
- |
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: reroll-check
    namespace: '{{ include "argo-cd.namespace" . }}'
    annotations:
      argocd.argoproj.io/hook: PreSync
      argocd.argoproj.io/sync-wave: '-1'
  data:
    argocd-cm.yaml: {{ include (print .Template.BasePath "/argocd-configs/argocd-cm.yaml") . | quote }}
    argocd-cmd-params-cm.yaml: {{ include (print .Template.BasePath "/argocd-configs/argocd-cmd-params-cm.yaml") . | quote }}
    argocd-rbac-cm.yaml: {{ include (print .Template.BasePath "/argocd-configs/argocd-rbac-cm.yaml") . | quote }}
- |
  apiVersion: batch/v1
  kind: Job
  metadata:
    name: reroll-check
    annotations:
      argocd.argoproj.io/hook: PreSync
    namespace: '{{ include "argo-cd.namespace" . }}'
  spec:
    backoffLimit: 0
    activeDeadlineSeconds: 300
    template:
      spec:
        restartPolicy: Never
        automountServiceAccountToken: false
        containers:
        - name: check
          image: '{{ .Values.reroll.image }}'
          args:
          - check
          - /next
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
            limits:
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
          - name: next
            mountPath: /next
            readOnly: true
        volumes:
        - name: next
          configMap:
            name: reroll-check
