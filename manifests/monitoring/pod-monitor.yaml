# For the Prometheus Operator. It finds the sidecars by the name of their port, so Pods need no label.
# It also scrapes Pods that are not Ready, which are often the ones that report a failure.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: reroll
spec:
  namespaceSelector:
    any: true
  selector: {}
  podMetricsEndpoints:
  - port: reroll-metrics
    # These add the label `workload`, such as deployment/app, so that all replicas share one alert.
    # Each rule that matches replaces the result of the rules before it.
    relabelings:
    - sourceLabels: [__meta_kubernetes_pod_name]
      targetLabel: workload
      replacement: pod/$1
    - sourceLabels: [__meta_kubernetes_pod_controller_kind, __meta_kubernetes_pod_controller_name]
      regex: (.+);(.+)
      targetLabel: workload
      replacement: $1/$2
    # A Deployment names each ReplicaSet after itself, and adds a hash. So does an Argo Rollout.
    - sourceLabels: [workload, __meta_kubernetes_pod_label_pod_template_hash]
      regex: ReplicaSet/(.+)-[^-]+;.+
      targetLabel: workload
      replacement: deployment/$1
    - sourceLabels: [workload, __meta_kubernetes_pod_label_rollouts_pod_template_hash]
      regex: ReplicaSet/(.+)-[^-]+;.+
      targetLabel: workload
      replacement: rollout/$1
    - sourceLabels: [workload]
      targetLabel: workload
      action: lowercase
