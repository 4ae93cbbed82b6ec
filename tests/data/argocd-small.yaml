# The least that the Argo CD profiles recognise: two components and the sources that they read.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  labels: {app.kubernetes.io/part-of: argocd}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cmd-params-cm
---
apiVersion: v1
kind: Secret
metadata:
  name: argocd-secret
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: controller
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: controller
  labels: &labels {app.kubernetes.io/part-of: argocd, app.kubernetes.io/component: application-controller}
spec:
  selector: {matchLabels: *labels}
  serviceName: controller
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: controller
      containers:
      - name: controller
        image: busybox:test
        env:
        - name: ARGOCD_APPLICATION_CONTROLLER_LOGLEVEL
          valueFrom: {configMapKeyRef: {name: argocd-cmd-params-cm, key: controller.log.level, optional: true}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: server
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
  labels: &labels {app.kubernetes.io/part-of: argocd, app.kubernetes.io/component: server}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: server
      containers:
      - name: server
        image: busybox:test
        env:
        - name: ARGOCD_SERVER_INSECURE
          valueFrom: {configMapKeyRef: {name: argocd-cmd-params-cm, key: server.insecure, optional: true}}
