# Written by tests/manifests from the output of reroll inject. Do not edit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  greeting: hello
  notes: not used by the pod
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: app
automountServiceAccountToken: false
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
  name: app
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  annotations:
    reroll/auto: "true"
spec:
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: reroll-state
    spec:
      serviceAccountName: app
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: app
        image: busybox:1
        command:
        - sh
        - -c
        - trap "exit 0" TERM; echo "$GREETING"; sleep 365d & wait
        env:
        - name: GREETING
          valueFrom:
            configMapKeyRef:
              name: app
              key: greeting
        resources:
          requests:
            cpu: 10m
            memory: 16Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
      initContainers:
      - name: reroll
        image: reroll:dev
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
