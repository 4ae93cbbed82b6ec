# Written by tests/manifests from the output of reroll inject. Do not edit.
# kustomize renames these along with the workloads, carries that into the Roles, and leaves them out of its output.
# Following the Deployments themselves would also rename the Secret argocd-redis there, which shares a name with one.
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-applicationset-controller
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-dex-server
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-notifications-controller
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-repo-server
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-server
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-0
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-1
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-2
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-3
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-4
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-5
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-6
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-7
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-8
  annotations:
    config.kubernetes.io/local-config: 'true'
---
apiVersion: reroll/v1
kind: WorkloadName
metadata:
  name: argocd-application-controller-9
  annotations:
    config.kubernetes.io/local-config: 'true'
