# For the Prometheus Operator. The port's name picks out the sidecars, so pods need no label.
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
