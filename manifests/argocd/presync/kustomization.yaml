# For an Argo CD that manages itself. If argocd-cm has a fatal error, this hook fails the sync before it is applied.
# A hook cannot read what is about to be synced, so give it the file in your kustomization:
#
#   configMapGenerator:
#   - name: reroll-check
#     files: [argocd-cm.yaml]
#     options: {disableNameSuffixHash: true}
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- job.yaml
patches:
- patch: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: reroll-check
      annotations:
        argocd.argoproj.io/hook: PreSync
        argocd.argoproj.io/sync-wave: "-1"
