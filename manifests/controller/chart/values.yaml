# docs/controller.md explains these.

# False leaves everything out, for use as a subchart.
enabled: true
# Objects are named after the release, or RELEASE-reroll in a subchart. A new name starts with no records.
nameOverride: ""
fullnameOverride: ""
commonLabels: {}

# Set `image` to a whole reference, or to any of its parts. global.imageRegistry wins over its registry.
# image:
#   registry: ""
#   repository: ""
#   tag: ""
#   digest: ""
imagePullPolicy: IfNotPresent
# Added to global.imagePullSecrets.
imagePullSecrets: []

# One replica leads. The others follow the cluster, so that they can take over at once.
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

# Change no workload and no Pod, and tell what would have been done. The role loses its rights to do so.
dryRun: false

# Settings for every workload, below those of its Namespace, such as `debounce: 30s`.
defaults: {}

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

serviceAccount:
  create: true
  # Of an existing account, or for the new one.
  name: ""
  annotations: {}

rbac:
  # False leaves out every role and binding.
  create: true
  # Bind this in the scope, in place of the chart's own role.
  existingClusterRole: ""
  # Let the role `view` read the Lease that reroll status needs. It is left out with scope.namespaces.
  aggregate: true

# Limits the controller's writes to reroll's own fields and copies. It needs Kubernetes 1.30, and a scope other than `namespaces`.
admissionPolicy: true

# Lets the leader renew its Lease while the API server is overloaded. It needs Kubernetes 1.29, and a scope other than `namespaces`.
flowSchema: true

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
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar. Without labels, it gets grafana_dashboard: "1".
dashboard:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # Who may reach its ports. Empty is anyone. Include the API server, for reroll status and for pin.
  from: []
  # Empty allows DNS, and the ports 443 and 6443.
  egress: []

logFormat: text
logLevel: info

# For each replica. The request covers about 3,000 workloads. The limit covers 30,000, with 25,000 of them changing at once.
resources:
  requests:
    cpu: 50m
    memory: 32Mi
  limits:
    memory: 1Gi

# Both are merged over the settings of restricted Pod Security.
podSecurityContext: {}
securityContext: {}
# Empty spreads the replicas over nodes. One with no labelSelector gets the controller's.
topologySpreadConstraints: []
extraArgs: []
# Such as HTTPS_PROXY for the webhook.
env: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
