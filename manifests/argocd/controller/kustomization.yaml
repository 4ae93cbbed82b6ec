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
- path: application-controller.yaml
  target:
    kind: StatefulSet
    name: argocd-application-controller
