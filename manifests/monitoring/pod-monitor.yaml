# For the Prometheus Operator. It finds the sidecars by the name of their port, so Pods need no label.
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
