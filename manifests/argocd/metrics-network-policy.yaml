# Lets Prometheus through Argo CD's own NetworkPolicies to the sidecars' port.
# Apply it only beside those policies: alone, it would shut every other port of these pods.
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
