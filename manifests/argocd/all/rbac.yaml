# Written by tests/manifests from the output of reroll inject. Do not edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-applicationset-controller-reroll
  labels:
    reroll/injected: 'true'
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  resourceNames:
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
  - argocd-repo-server-mtls
  - argocd-repo-server-tls
  - argocd-secret
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - argocd-applicationset-controller
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-applicationset-controller-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-applicationset-controller-reroll
subjects:
- kind: ServiceAccount
  name: argocd-applicationset-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: c98c5c76.argocd-applicationset-controller-reroll
  labels:
    reroll/injected: 'true'
rules:
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - argocd-applicationset-controller
  verbs:
  - patch
  - reroll-annotations-only
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: c98c5c76.argocd-applicationset-controller-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: c98c5c76.argocd-applicationset-controller-reroll
subjects:
- kind: ServiceAccount
  name: argocd-applicationset-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-dex-server-reroll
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
  - argocd-dex-server-tls
  - argocd-secret
  - argocd-server-tls
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - argocd-dex-server
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-dex-server-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-dex-server-reroll
subjects:
- kind: ServiceAccount
  name: argocd-dex-server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ee8cf0e1.argocd-dex-server-reroll
  labels:
    reroll/injected: 'true'
rules:
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - argocd-dex-server
  verbs:
  - patch
  - reroll-annotations-only
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ee8cf0e1.argocd-dex-server-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ee8cf0e1.argocd-dex-server-reroll
subjects:
- kind: ServiceAccount
  name: argocd-dex-server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-notifications-controller-reroll
  labels:
    reroll/injected: 'true'
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  resourceNames:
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
  - argocd-repo-server-mtls
  - argocd-repo-server-tls
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - argocd-notifications-controller
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-notifications-controller-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-notifications-controller-reroll
subjects:
- kind: ServiceAccount
  name: argocd-notifications-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: 11c26fd1.argocd-notifications-controller-reroll
  labels:
    reroll/injected: 'true'
rules:
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - argocd-notifications-controller
  verbs:
  - patch
  - reroll-annotations-only
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: 11c26fd1.argocd-notifications-controller-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: 11c26fd1.argocd-notifications-controller-reroll
subjects:
- kind: ServiceAccount
  name: argocd-notifications-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-repo-server-reroll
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
  - deployments
  resourceNames:
  - argocd-repo-server
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-repo-server-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-repo-server-reroll
subjects:
- kind: ServiceAccount
  name: argocd-repo-server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: 14774777.argocd-repo-server-reroll
  labels:
    reroll/injected: 'true'
rules:
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - argocd-repo-server
  verbs:
  - patch
  - reroll-annotations-only
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: 14774777.argocd-repo-server-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: 14774777.argocd-repo-server-reroll
subjects:
- kind: ServiceAccount
  name: argocd-repo-server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-server-reroll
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
  - argocd-rbac-cm
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - secrets
  resourceNames:
  - argocd-dex-server-tls
  - argocd-redis
  - argocd-repo-server-mtls
  - argocd-repo-server-tls
  - argocd-secret
  - argocd-server-tls
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - argocd-server
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-server-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-server-reroll
subjects:
- kind: ServiceAccount
  name: argocd-server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fcae1248.argocd-server-reroll
  labels:
    reroll/injected: 'true'
rules:
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - argocd-server
  verbs:
  - patch
  - reroll-annotations-only
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fcae1248.argocd-server-reroll
  labels:
    reroll/injected: 'true'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fcae1248.argocd-server-reroll
subjects:
- kind: ServiceAccount
  name: argocd-server
---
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
