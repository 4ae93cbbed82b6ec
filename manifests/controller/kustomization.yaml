apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- install.yaml
images:
- name: reroll
  newName: reroll
  newTag: dev
