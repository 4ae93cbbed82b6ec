# The Secret lacks the label by which Argo CD finds it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  labels: {app.kubernetes.io/part-of: argocd}
data:
  url: https://cd.example.com
  oidc.config: |
    name: Staff
    issuer: https://login.example.com
    clientID: cd
    clientSecret: $staff-sso:secret
---
apiVersion: v1
kind: Secret
metadata:
  name: staff-sso
stringData:
  secret: placeholder
