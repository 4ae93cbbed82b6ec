# What a Pod with the sidecar needs in a namespace that denies all traffic by default.
# Apply it only there. Elsewhere it would block all other traffic of these Pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reroll
spec:
  podSelector:
    matchLabels: {app: app}   # your Pods' labels
  policyTypes: [Egress, Ingress]
  egress:
  # To the API server. Use its real addresses and port, and not those of its Service:
  #   kubectl -n default get endpointslice kubernetes
  - to:
    - ipBlock: {cidr: 192.0.2.0/24}
    ports:
    - {port: 6443, protocol: TCP}
  ingress:
  # To the metrics port: from the API server, for reroll status, and from Prometheus.
  # The API server's source address depends on the cluster, so this allows any.
  - ports:
    - {port: 9736, protocol: TCP}
