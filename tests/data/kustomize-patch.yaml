# A kustomize patch of argocd-cm. The label that Argo CD needs comes from the base.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  labels: {team: platform}
data:
  timeout.reconciliation: 60s
