# StatefulSet lacks its group, and the slash in the name of the annotation is not escaped.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  labels: {app.kubernetes.io/part-of: argocd}
data:
  resource.customizations.ignoreDifferences.StatefulSet: |
    jsonPointers: [/spec/replicas]
  resource.customizations.ignoreDifferences.Service: |
    jsonPointers: [/metadata/annotations/example.com/owner]
