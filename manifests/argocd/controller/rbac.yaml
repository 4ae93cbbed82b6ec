# Written by tests/manifests from the output of reroll inject. Do not edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-application-controller-reroll
  labels:
    reroll/injected: 'true'
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  resourceNames:
  - argocd-cm
  - argocd-cmd-params-cm
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - secrets
  resourceNames:
  - argocd-redis
  - argocd-repo-server-mtls
  - argocd-repo-server-tls
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  resourceNames:
  - argocd-application-controller
  verbs:
  - get
  - list
  - watch
  - patch
  - reroll-annotations-only
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - argoproj.io
  resources:
  - applications
  verbs:
  - list
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - reroll-refresh
  verbs:
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-application-controller-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-application-controller-reroll
subjects:
- kind: ServiceAccount
  name: argocd-application-controller
