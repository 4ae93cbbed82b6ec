# Written by tests/manifests from the output of reroll inject. Do not edit.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-dex-server
  annotations:
    reroll/profile: argocd
spec:
  template:
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: reroll-state
    spec:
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
