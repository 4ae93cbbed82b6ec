# For an Argo CD that manages itself. If a setting is fatal, this hook fails the sync before it is applied.
# A hook cannot read what is about to be synced, so give it the files in your kustomization:
#
#   configMapGenerator:
#   - name: reroll-check
#     files: [argocd-cm.yaml, argocd-cmd-params-cm.yaml, argocd-rbac-cm.yaml]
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
