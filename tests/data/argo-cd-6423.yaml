# Cluster Secrets that Argo CD cannot use: config is not JSON, and insecure is set together with caData.
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
data: {}
---
apiVersion: v1
kind: Secret
metadata:
  name: cluster-one
  namespace: argocd
  labels: {argocd.argoproj.io/secret-type: cluster}
stringData:
  name: one
  server: https://one.example
  config: "{'tlsClientConfig': {'insecure': false}}"
---
apiVersion: v1
kind: Secret
metadata:
  name: cluster-two
  namespace: argocd
  labels: {argocd.argoproj.io/secret-type: cluster}
stringData:
  name: two
  server: https://two.example
  config: '{"tlsClientConfig": {"insecure": true, "caData": "Y2E="}}'
