# Opens the sidecars' metrics port for Prometheus. Argo CD's own NetworkPolicies block it.
# Apply this only together with those policies. Without them, it would block every other port of these Pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reroll-metrics
spec:
  podSelector:
    matchExpressions:
    - key: app.kubernetes.io/name
      operator: In
      values:
      - argocd-application-controller
      - argocd-applicationset-controller
      - argocd-dex-server
      - argocd-notifications-controller
      - argocd-repo-server
      - argocd-server
  policyTypes: [Ingress]
  ingress:
  - from:
    - namespaceSelector: {}
    ports:
    - {port: 9736, protocol: TCP}
