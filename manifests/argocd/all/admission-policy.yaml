# Written by tests/manifests from the output of reroll inject. Do not edit.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: e9fbfb8a.argocd-applicationset-controller-reroll
  labels:
    reroll/injected: 'true'
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - deployments
      - statefulsets
      - daemonsets
      scope: '*'
    - apiGroups:
      - argoproj.io
      apiVersions:
      - v1alpha1
      operations:
      - UPDATE
      resources:
      - rollouts
      scope: '*'
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods
      scope: '*'
  matchConditions:
  - name: holds-the-limited-grant
    expression: |-
      request.userInfo.username.startsWith('system:serviceaccount:') &&
      authorizer.requestResource.check('reroll-annotations-only').allowed() &&
      !authorizer.requestResource.check('update').allowed()
  - name: holds-no-wider-patch
    expression: |-
      request.userInfo.username.startsWith('system:serviceaccount:') &&
      !authorizer.group(request.kind.kind == 'Pod' ? '' : request.resource.group)
        .resource(request.kind.kind == 'Pod' ? '*' : request.resource.resource)
        .namespace(request.namespace).check('patch').allowed()
  variables:
  - name: isPod
    expression: request.kind.kind == 'Pod'
  - name: newSpec
    expression: dyn(object).spec
  - name: newMeta
    expression: dyn(object).metadata
  - name: newAnnotations
    expression: variables.newMeta.?annotations.orValue({})
  - name: newTemplate
    expression: variables.newSpec.?template.orValue({})
  - name: newTemplateMeta
    expression: variables.newTemplate.?metadata.orValue({})
  - name: newTemplateAnnotations
    expression: variables.newTemplateMeta.?annotations.orValue({})
  - name: oldSpec
    expression: dyn(oldObject).spec
  - name: oldMeta
    expression: dyn(oldObject).metadata
  - name: oldAnnotations
    expression: variables.oldMeta.?annotations.orValue({})
  - name: oldTemplate
    expression: variables.oldSpec.?template.orValue({})
  - name: oldTemplateMeta
    expression: variables.oldTemplate.?metadata.orValue({})
  - name: oldTemplateAnnotations
    expression: variables.oldTemplateMeta.?annotations.orValue({})
  - name: freeAnnotations
    expression: 'variables.isPod ? [''reroll/sync''] : request.kind.kind == ''DaemonSet'' ? [''deprecated.daemonset.template.generation''] : []'
  validations:
  - expression: |-
      !variables.isPod ||
      request.name in request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([])
    message: this account may set only reroll's annotations, and may not change another pod
    reason: Forbidden
  - expression: |-
      variables.oldMeta.all(k, k in ['annotations', 'generation', 'managedFields'] || k in variables.newMeta) &&
      variables.newMeta.all(k, k in ['annotations', 'generation', 'managedFields'] ||
        k in variables.oldMeta && variables.newMeta[k] == variables.oldMeta[k])
    message: this account may set only reroll's annotations, and may not change metadata
    reason: Forbidden
  - expression: |-
      variables.oldAnnotations.all(k, k in variables.freeAnnotations || k in variables.newAnnotations) &&
      variables.newAnnotations.all(k, k in variables.freeAnnotations ||
        k in variables.oldAnnotations && variables.newAnnotations[k] == variables.oldAnnotations[k])
    message: this account may set only reroll's annotations, and may not change other annotations
    reason: Forbidden
  - expression: |-
      variables.oldSpec.all(k, k in ['template', 'restartAt'] || k in variables.newSpec) &&
      variables.newSpec.all(k, k in ['template', 'restartAt'] ||
        k in variables.oldSpec && variables.newSpec[k] == variables.oldSpec[k])
    message: this account may set only reroll's annotations, and may not change the spec
    reason: Forbidden
  - expression: |-
      variables.oldTemplate.all(k, k in ['metadata'] || k in variables.newTemplate) &&
      variables.newTemplate.all(k, k in ['metadata'] ||
        k in variables.oldTemplate && variables.newTemplate[k] == variables.oldTemplate[k])
    message: this account may set only reroll's annotations, and may not change the pod template's spec
    reason: Forbidden
  - expression: |-
      variables.oldTemplateMeta.all(k, k in ['annotations'] || k in variables.newTemplateMeta) &&
      variables.newTemplateMeta.all(k, k in ['annotations'] ||
        k in variables.oldTemplateMeta && variables.newTemplateMeta[k] == variables.oldTemplateMeta[k])
    message: this account may set only reroll's annotations, and may not change the pod template's metadata
    reason: Forbidden
  - expression: |-
      variables.oldTemplateAnnotations.all(k, k in ['reroll/checksum', 'reroll/last-change'] || k in variables.newTemplateAnnotations) &&
      variables.newTemplateAnnotations.all(k, k in ['reroll/checksum', 'reroll/last-change'] ||
        k in variables.oldTemplateAnnotations && variables.newTemplateAnnotations[k] == variables.oldTemplateAnnotations[k])
    message: this account may set only reroll's annotations, and may not change other template annotations
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: e9fbfb8a.argocd-applicationset-controller-reroll
  labels:
    reroll/injected: 'true'
spec:
  policyName: e9fbfb8a.argocd-applicationset-controller-reroll
  validationActions:
  - Deny
