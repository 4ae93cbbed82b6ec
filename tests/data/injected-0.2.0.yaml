apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: app-reroll
  labels:
    reroll/injected: "true"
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
      scope: "*"
    - apiGroups:
      - argoproj.io
      apiVersions:
      - v1alpha1
      operations:
      - UPDATE
      resources:
      - rollouts
      scope: "*"
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods
      scope: "*"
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
    expression: "variables.isPod ? ['reroll/sync'] : request.kind.kind == 'DaemonSet' ? ['deprecated.daemonset.template.generation'] : []"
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
  name: app-reroll
  labels:
    reroll/injected: "true"
spec:
  policyName: app-reroll
  validationActions:
  - Deny
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: app-reroll
  labels:
    reroll/injected: "true"
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  resourceNames:
  - app
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - app
  verbs:
  - get
  - list
  - watch
  - patch
  - reroll-annotations-only
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: app-reroll
  labels:
    reroll/injected: "true"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: app-reroll
subjects:
- kind: ServiceAccount
  name: default
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  annotations:
    reroll/auto: "true"
spec:
  template:
    spec:
      containers:
      - name: app
        image: app
        envFrom:
        - configMapRef:
            name: app
      initContainers:
      - name: reroll
        image: reroll:0.2.0
        args:
        - run
        restartPolicy: Always
        lifecycle:
          postStart:
            exec:
              command:
              - /reroll
              - wait
        env:
        - name: REROLL_POD
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: REROLL_INJECTED
          value: admission-policy
        ports:
        - name: reroll-metrics
          containerPort: 9736
          protocol: TCP
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        volumeMounts:
        - name: reroll-state
          mountPath: /var/run/reroll
        - name: reroll-token
          mountPath: /var/run/secrets/kubernetes.io/serviceaccount
          readOnly: true
      volumes:
      - name: reroll-state
        emptyDir: {}
      - name: reroll-token
        projected:
          defaultMode: 420
          sources:
          - serviceAccountToken:
              path: token
              expirationSeconds: 3600
          - configMap:
              name: kube-root-ca.crt
              items:
              - key: ca.crt
                path: ca.crt
          - downwardAPI:
              items:
              - path: namespace
                fieldRef:
                  apiVersion: v1
                  fieldPath: metadata.namespace
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: reroll-state
