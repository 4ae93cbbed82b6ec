# Notifications that never fire: a trigger and a template that are not defined, and a service that is not YAML.
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
data: {}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-notifications-cm, namespace: argocd}
data:
  subscriptions: |
    - recipients: ["slack:ops"]
      triggers: [on-broken, on-done]
  trigger.on-done: |
    - when: app.status.health.status == 'Healthy'
      send: [no-such-template]
  service.slack: |
    token: [unclosed
