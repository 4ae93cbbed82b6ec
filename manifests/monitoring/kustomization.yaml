apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- alerts.yaml
- pod-monitor.yaml
configMapGenerator:
- name: reroll-dashboard
  # Grafana's sidecar writes the dashboards of all ConfigMaps to one folder, so the file's name must be unique.
  files: [reroll.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels:
      grafana_dashboard: "1"
