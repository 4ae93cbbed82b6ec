# Written by tests/manifests from the chart beside it. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: reroll
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "reroll"
  namespace: "reroll"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: reroll
      app.kubernetes.io/component: controller
      app.kubernetes.io/instance: "reroll"

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "reroll"
  namespace: "reroll"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reroll.reroll-controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
rules:
- apiGroups: [""]
  resources: [pods, configmaps, secrets]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events, pods/eviction]
  verbs: [create]
- apiGroups: [apps]
  resources: [replicasets, controllerrevisions]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, patch]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch]
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch, patch]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [list, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
---
# So that whoever may view a namespace can run reroll status for it. admin and edit include view.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reroll.reroll-controller-view
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [reroll-status]
  verbs: [get, list]

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reroll.reroll-controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "reroll.reroll-controller"
subjects:
- kind: ServiceAccount
  name: "reroll"
  namespace: "reroll"
---
# Its key, its records and its election. A Role cannot limit `create` to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "reroll-state"
  namespace: "reroll"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [reroll-key]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, create, patch, delete]
- apiGroups: [""]
  resources: [pods, namespaces]
  verbs: [get]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [reroll-leader]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "reroll-state"
  namespace: "reroll"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: reroll-state
subjects:
- kind: ServiceAccount
  name: "reroll"
  namespace: "reroll"

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "reroll"
  namespace: "reroll"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: reroll
      app.kubernetes.io/component: controller
      app.kubernetes.io/instance: "reroll"
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: reroll
        app.kubernetes.io/name: reroll
    spec:
      serviceAccountName: "reroll"
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      # A container named reroll would be taken for the sidecar.
      - name: controller
        image: "reroll:dev"
        imagePullPolicy: IfNotPresent
        args:
        - controller
        - --name=reroll
        - --max-rollouts=0
        - --progress-deadline=10m
        - --log-format=text
        - --log-level=info
        env:
        - name: REROLL_NAMESPACE
          value: "reroll"
        ports:
        - name: metrics
          containerPort: 9736
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 50m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/instance: reroll
            app.kubernetes.io/name: reroll
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
---
# The leader must renew its Lease even while the priority level of its other requests is full. A rule cannot name one Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: reroll.reroll-controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
spec:
  matchingPrecedence: 250
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: "reroll"
        namespace: "reroll"
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, patch]
      namespaces:
      - "reroll"

---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reroll.reroll-controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
spec:
  matchConditions:
  - name: is-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:reroll:reroll'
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
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods
      scope: '*'
  validations:
  - expression: |-
      !variables.isPod ||
      request.name in request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([])
    message: this account may set only reroll's annotations, and may not change another
      pod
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
    message: this account may set only reroll's annotations, and may not change other
      annotations
    reason: Forbidden
  - expression: |-
      variables.oldSpec.all(k, k in ['template', 'restartAt'] || k in variables.newSpec) &&
      variables.newSpec.all(k, k in ['template', 'restartAt'] ||
        k in variables.oldSpec && variables.newSpec[k] == variables.oldSpec[k])
    message: this account may set only reroll's annotations, and may not change the
      spec
    reason: Forbidden
  - expression: |-
      variables.oldTemplate.all(k, k in ['metadata'] || k in variables.newTemplate) &&
      variables.newTemplate.all(k, k in ['metadata'] ||
        k in variables.oldTemplate && variables.newTemplate[k] == variables.oldTemplate[k])
    message: this account may set only reroll's annotations, and may not change the
      pod template's spec
    reason: Forbidden
  - expression: |-
      variables.oldTemplateMeta.all(k, k in ['annotations'] || k in variables.newTemplateMeta) &&
      variables.newTemplateMeta.all(k, k in ['annotations'] ||
        k in variables.oldTemplateMeta && variables.newTemplateMeta[k] == variables.oldTemplateMeta[k])
    message: this account may set only reroll's annotations, and may not change the
      pod template's metadata
    reason: Forbidden
  - expression: |-
      variables.oldTemplateAnnotations.all(k, k in ['reroll/checksum', 'reroll/last-change'] || k in variables.newTemplateAnnotations) &&
      variables.newTemplateAnnotations.all(k, k in ['reroll/checksum', 'reroll/last-change'] ||
        k in variables.oldTemplateAnnotations && variables.newTemplateAnnotations[k] == variables.oldTemplateAnnotations[k])
    message: this account may set only reroll's annotations, and may not change other
      template annotations
    reason: Forbidden
  variables:
  - expression: request.kind.kind == 'Pod'
    name: isPod
  - expression: dyn(object).spec
    name: newSpec
  - expression: dyn(object).metadata
    name: newMeta
  - expression: variables.newMeta.?annotations.orValue({})
    name: newAnnotations
  - expression: variables.newSpec.?template.orValue({})
    name: newTemplate
  - expression: variables.newTemplate.?metadata.orValue({})
    name: newTemplateMeta
  - expression: variables.newTemplateMeta.?annotations.orValue({})
    name: newTemplateAnnotations
  - expression: dyn(oldObject).spec
    name: oldSpec
  - expression: dyn(oldObject).metadata
    name: oldMeta
  - expression: variables.oldMeta.?annotations.orValue({})
    name: oldAnnotations
  - expression: variables.oldSpec.?template.orValue({})
    name: oldTemplate
  - expression: variables.oldTemplate.?metadata.orValue({})
    name: oldTemplateMeta
  - expression: variables.oldTemplateMeta.?annotations.orValue({})
    name: oldTemplateAnnotations
  - expression: 'variables.isPod ? [''reroll/sync''] : request.kind.kind == ''DaemonSet''
      ? [''deprecated.daemonset.template.generation''] : []'
    name: freeAnnotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reroll.reroll-controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: reroll
    app.kubernetes.io/name: reroll
spec:
  policyName: reroll.reroll-controller
  validationActions: [Deny]
