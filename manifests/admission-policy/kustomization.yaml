# One admission policy for the whole cluster. Use it with: reroll inject --admission-policy=external
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- policy.yaml
- admins.yaml
