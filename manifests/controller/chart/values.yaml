# docs/controller.md explains these.

image: reroll:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads, and the others wait.
replicas: 2

# With none of these, it serves the whole cluster.
scope:
  # Only these namespaces. Without pin, the chart then creates nothing that is cluster-wide.
  namespaces: []
  # Only the namespaces with these labels, such as team=shop.
  namespaceSelector: ""
  # Nothing in these namespaces. They get no Role if `namespaces` has them too.
  ignoreNamespaces: []
  # Only the ConfigMaps and Secrets with these labels.
  resourceSelector: ""

# Also serve the workloads that have no annotation, except in kube-system and in the release's namespace.
autoReloadAll: false
# How many rollouts may be in progress at once. 0 is no limit.
maxRollouts: 0
progressDeadline: 10m

# Keep each revision on the config that it was made with, and take back a rollout that fails. See docs/pinning.md.
# It adds an admission webhook for Pods, and the right to write copies of ConfigMaps.
pin: false

# Turn off what you do not use, and the role loses its rules.
permissions:
  configMaps: true
  secrets: true
  # For reroll/action: evict, and to replace a StatefulSet's Pod that failed on a bad config.
  evictions: true
  # For reroll/group, and for the refresh of Argo CD's Applications.
  leases: true
  argoRollouts: true
  argoApplications: true
  # To start a Job for a CronJob. The right to create Jobs is a way to every service account in scope.
  jobs: false
  # To follow the rotations of the Secrets Store CSI driver.
  csi: false
  # With pin, to copy the Secrets that a workload names in reroll/pin.
  pinSecrets: false

# Limits the controller's writes to reroll's own fields and copies. It needs Kubernetes 1.30, and a scope other than `namespaces`.
admissionPolicy: true

webhook:
  # A Secret in the release's namespace. Its key `url` holds the URL.
  secretName: ""
  # text for Slack and Google Chat, teams for a Workflow of Microsoft Teams, or json for a program.
  format: text
  # A ConfigMap whose key `ca.crt` is trusted in place of the public authorities.
  caConfigMapName: ""

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

logFormat: text
logLevel: info

resources:
  requests:
    cpu: 10m
    memory: 24Mi
  limits:
    memory: 256Mi

# Such as HTTPS_PROXY for the webhook.
env: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
