# Written by tests/manifests from the output of reroll inject. Do not edit.
# Nobody can grant a verb that they do not have. This gives the policy's verb to the admins of a namespace, so that they
# can apply the Roles of reroll inject --admission-policy=external, and only where the policy is installed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reroll-admins
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
rules:
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  - daemonsets
  verbs:
  - reroll-annotations-only
- apiGroups:
  - argoproj.io
  resources:
  - rollouts
  verbs:
  - reroll-annotations-only
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - reroll-annotations-only
