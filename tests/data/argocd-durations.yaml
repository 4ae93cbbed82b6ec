# 45sec is not a duration, and 2d is one.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  labels: {app.kubernetes.io/part-of: argocd}
data:
  timeout.reconciliation: 45sec
  timeout.hard.reconciliation: 2d
