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
  resourceNames:
  - reroll-refresh
  verbs:
  - create
  - get
  - patch
- apiGroups:
  - ''
  resources:
  - pods/eviction
  resourceNames:
  - argocd-application-controller-0
  - argocd-application-controller-1
  - argocd-application-controller-2
  - argocd-application-controller-3
  - argocd-application-controller-4
  - argocd-application-controller-5
  - argocd-application-controller-6
  - argocd-application-controller-7
  - argocd-application-controller-8
  - argocd-application-controller-9
  verbs:
  - create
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: 5636b8e2.argocd-application-controller-reroll
  labels:
    reroll/injected: 'true'
rules:
- apiGroups:
  - apps
  resources:
  - statefulsets
  resourceNames:
  - argocd-application-controller
  verbs:
  - patch
  - reroll-annotations-only
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: 5636b8e2.argocd-application-controller-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: 5636b8e2.argocd-application-controller-reroll
subjects:
- kind: ServiceAccount
  name: argocd-application-controller
