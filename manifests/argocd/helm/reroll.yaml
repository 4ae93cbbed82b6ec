# Written by tests/manifests from the output of reroll inject. Do not edit.
reroll:
  image: reroll:dev
controller:
  statefulsetAnnotations:
    reroll/profile: argocd
  podAnnotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: reroll-state
  initContainers:
  - name: reroll
    image: '{{ .Values.reroll.image }}'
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
      value: profile,cpu-request=1m,memory-request=8Mi,memory-limit=32Mi
    ports:
    - name: reroll-metrics
      containerPort: 9736
      protocol: TCP
    resources:
      requests:
        cpu: 1m
        memory: 8Mi
      limits:
        memory: 32Mi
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
    - name: argocd-cmd-params-cm
      mountPath: /sources/argocd-cmd-params-cm
      readOnly: true
    - name: argocd-repo-server-tls
      mountPath: /sources/argocd-repo-server-tls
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
server:
  deploymentAnnotations:
    reroll/profile: argocd
  podAnnotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: reroll-state
  initContainers:
  - name: reroll
    image: '{{ .Values.reroll.image }}'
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
      value: profile,cpu-request=1m,memory-request=8Mi,memory-limit=32Mi
    ports:
    - name: reroll-metrics
      containerPort: 9736
      protocol: TCP
    resources:
      requests:
        cpu: 1m
        memory: 8Mi
      limits:
        memory: 32Mi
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
    - name: argocd-cmd-params-cm
      mountPath: /sources/argocd-cmd-params-cm
      readOnly: true
    - name: argocd-dex-server-tls
      mountPath: /sources/argocd-dex-server-tls
      readOnly: true
    - name: argocd-repo-server-tls
      mountPath: /sources/argocd-repo-server-tls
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
repoServer:
  deploymentAnnotations:
    reroll/profile: argocd
  podAnnotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: reroll-state
  initContainers:
  - name: reroll
    image: '{{ .Values.reroll.image }}'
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
      value: profile,cpu-request=1m,memory-request=8Mi,memory-limit=32Mi
    ports:
    - name: reroll-metrics
      containerPort: 9736
      protocol: TCP
    resources:
      requests:
        cpu: 1m
        memory: 8Mi
      limits:
        memory: 32Mi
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
    - name: argocd-repo-server-tls
      mountPath: /sources/argocd-repo-server-tls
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
applicationSet:
  deploymentAnnotations:
    reroll/profile: argocd
  podAnnotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: reroll-state
  initContainers:
  - name: reroll
    image: '{{ .Values.reroll.image }}'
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
      value: profile,cpu-request=1m,memory-request=8Mi,memory-limit=32Mi
    ports:
    - name: reroll-metrics
      containerPort: 9736
      protocol: TCP
    resources:
      requests:
        cpu: 1m
        memory: 8Mi
      limits:
        memory: 32Mi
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
    - name: argocd-cmd-params-cm
      mountPath: /sources/argocd-cmd-params-cm
      readOnly: true
    - name: argocd-repo-server-tls
      mountPath: /sources/argocd-repo-server-tls
      readOnly: true
  extraVolumes:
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
notifications:
  deploymentAnnotations:
    reroll/profile: argocd
  podAnnotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: reroll-state
  initContainers:
  - name: reroll
    image: '{{ .Values.reroll.image }}'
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
      value: profile,cpu-request=1m,memory-request=8Mi,memory-limit=32Mi
    ports:
    - name: reroll-metrics
      containerPort: 9736
      protocol: TCP
    resources:
      requests:
        cpu: 1m
        memory: 8Mi
      limits:
        memory: 32Mi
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
    - name: argocd-repo-server-tls
      mountPath: /sources/argocd-repo-server-tls
      readOnly: true
  extraVolumes:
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
dex:
  deploymentAnnotations:
    reroll/profile: argocd
  podAnnotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: reroll-state
  initContainers:
  - name: reroll
    image: '{{ .Values.reroll.image }}'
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
      value: profile,cpu-request=1m,memory-request=8Mi,memory-limit=32Mi
    ports:
    - name: reroll-metrics
      containerPort: 9736
      protocol: TCP
    resources:
      requests:
        cpu: 1m
        memory: 8Mi
      limits:
        memory: 32Mi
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
    - name: argocd-dex-server-tls
      mountPath: /sources/argocd-dex-server-tls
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
extraObjects:
- |
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ .Release.Name }}-reroll'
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
    name: '{{ include "argo-cd.namespace" . }}.{{ .Release.Name }}-reroll'
    labels:
      reroll/injected: 'true'
  spec:
    policyName: '{{ include "argo-cd.namespace" . }}.{{ .Release.Name }}-reroll'
    validationActions:
    - Deny
- |
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: '{{ include "argo-cd.controller.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - ''
    resources:
    - configmaps
    resourceNames:
    - argocd-cm
    - argocd-cmd-params-cm
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - secrets
    resourceNames:
    - '{{ get (include "argo-cd.redisPasswordSecretRef" . | fromYaml) "name" }}'
    - argocd-repo-server-tls
    - '{{ default (include "argo-cd.redis.fullname" .) .Values.externalRedis.existingSecret }}'
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - statefulsets
    resourceNames:
    - '{{ include "argo-cd.controller.fullname" . }}'
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - events
    verbs:
    - create
  - apiGroups:
    - argoproj.io
    resources:
    - applications
    verbs:
    - list
    - patch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    resourceNames:
    - reroll-refresh
    verbs:
    - create
    - get
    - patch
  - apiGroups:
    - ''
    resources:
    - pods/eviction
    resourceNames:
    - '{{ include "argo-cd.controller.fullname" . }}-0'
    - '{{ include "argo-cd.controller.fullname" . }}-1'
    - '{{ include "argo-cd.controller.fullname" . }}-2'
    - '{{ include "argo-cd.controller.fullname" . }}-3'
    - '{{ include "argo-cd.controller.fullname" . }}-4'
    - '{{ include "argo-cd.controller.fullname" . }}-5'
    - '{{ include "argo-cd.controller.fullname" . }}-6'
    - '{{ include "argo-cd.controller.fullname" . }}-7'
    - '{{ include "argo-cd.controller.fullname" . }}-8'
    - '{{ include "argo-cd.controller.fullname" . }}-9'
    verbs:
    - create
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.controller.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: '{{ include "argo-cd.controller.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.controller.serviceAccountName" . }}'
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.controller.fullname" . }}-reroll'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - apps
    resources:
    - statefulsets
    resourceNames:
    - '{{ include "argo-cd.controller.fullname" . }}'
    verbs:
    - patch
    - reroll-annotations-only
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.controller.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.controller.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.controller.serviceAccountName" . }}'
- |
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: '{{ include "argo-cd.server.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - ''
    resources:
    - configmaps
    resourceNames:
    - argocd-cm
    - argocd-cmd-params-cm
    - argocd-rbac-cm
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - secrets
    resourceNames:
    - argocd-dex-server-tls
    - '{{ get (include "argo-cd.redisPasswordSecretRef" . | fromYaml) "name" }}'
    - argocd-repo-server-tls
    - argocd-secret
    - argocd-server-tls
    - '{{ default (include "argo-cd.redis.fullname" .) .Values.externalRedis.existingSecret }}'
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.server.fullname" . }}'
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - events
    verbs:
    - create
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.server.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: '{{ include "argo-cd.server.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.server.serviceAccountName" . }}'
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.server.fullname" . }}-reroll'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.server.fullname" . }}'
    verbs:
    - patch
    - reroll-annotations-only
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.server.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.server.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.server.serviceAccountName" . }}'
- |
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: '{{ include "argo-cd.repoServer.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - ''
    resources:
    - configmaps
    resourceNames:
    - argocd-cm
    - argocd-cmd-params-cm
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - secrets
    resourceNames:
    - '{{ get (include "argo-cd.redisPasswordSecretRef" . | fromYaml) "name" }}'
    - argocd-repo-server-tls
    - '{{ default (include "argo-cd.redis.fullname" .) .Values.externalRedis.existingSecret }}'
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.repoServer.fullname" . }}'
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - events
    verbs:
    - create
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.repoServer.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: '{{ include "argo-cd.repoServer.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.repoServer.serviceAccountName" . }}'
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.repoServer.fullname" . }}-reroll'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.repoServer.fullname" . }}'
    verbs:
    - patch
    - reroll-annotations-only
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.repoServer.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.repoServer.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.repoServer.serviceAccountName" . }}'
- |
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: '{{ include "argo-cd.applicationSet.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - ''
    resources:
    - configmaps
    resourceNames:
    - argocd-cmd-params-cm
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - secrets
    resourceNames:
    - argocd-repo-server-tls
    - argocd-secret
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.applicationSet.fullname" . }}'
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - events
    verbs:
    - create
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.applicationSet.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: '{{ include "argo-cd.applicationSet.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.applicationSet.serviceAccountName" . }}'
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.applicationSet.fullname" . }}-reroll'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.applicationSet.fullname" . }}'
    verbs:
    - patch
    - reroll-annotations-only
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.applicationSet.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.applicationSet.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.applicationSet.serviceAccountName" . }}'
- |
  {{- if .Values.notifications.enabled }}
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: '{{ include "argo-cd.notifications.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - ''
    resources:
    - configmaps
    resourceNames:
    - argocd-cmd-params-cm
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - secrets
    resourceNames:
    - argocd-repo-server-tls
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.notifications.fullname" . }}'
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - events
    verbs:
    - create
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.notifications.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: '{{ include "argo-cd.notifications.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.notifications.serviceAccountName" . }}'
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.notifications.fullname" . }}-reroll'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.notifications.fullname" . }}'
    verbs:
    - patch
    - reroll-annotations-only
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.notifications.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.notifications.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.notifications.serviceAccountName" . }}'
  {{- end }}
- |
  {{- if .Values.dex.enabled }}
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: '{{ include "argo-cd.dex.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - ''
    resources:
    - configmaps
    resourceNames:
    - argocd-cm
    - argocd-cmd-params-cm
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - secrets
    resourceNames:
    - argocd-dex-server-tls
    - argocd-secret
    - argocd-server-tls
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.dex.fullname" . }}'
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - events
    verbs:
    - create
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.dex.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: '{{ include "argo-cd.dex.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.dex.serviceAccountName" . }}'
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.dex.fullname" . }}-reroll'
    labels:
      reroll/injected: 'true'
  rules:
  - apiGroups:
    - apps
    resources:
    - deployments
    resourceNames:
    - '{{ include "argo-cd.dex.fullname" . }}'
    verbs:
    - patch
    - reroll-annotations-only
  ---
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.dex.fullname" . }}-reroll'
    namespace: '{{ include "argo-cd.namespace" . }}'
    labels:
      reroll/injected: 'true'
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: '{{ include "argo-cd.namespace" . }}.{{ include "argo-cd.dex.fullname" . }}-reroll'
  subjects:
  - kind: ServiceAccount
    name: '{{ include "argo-cd.dex.serviceAccountName" . }}'
  {{- end }}
