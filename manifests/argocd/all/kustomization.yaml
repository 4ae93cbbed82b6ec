# Written by tests/manifests from the output of reroll inject. Do not edit.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- admission-policy.yaml
- rbac.yaml
- names.yaml
configurations:
- references.yaml
patches:
- path: applicationset-controller.yaml
  target:
    kind: Deployment
    name: argocd-applicationset-controller
- path: dex-server.yaml
  target:
    kind: Deployment
    name: argocd-dex-server
- path: notifications-controller.yaml
  target:
    kind: Deployment
    name: argocd-notifications-controller
- path: repo-server.yaml
  target:
    kind: Deployment
    name: argocd-repo-server
- path: server.yaml
  target:
    kind: Deployment
    name: argocd-server
- path: application-controller.yaml
  target:
    kind: StatefulSet
    name: argocd-application-controller
