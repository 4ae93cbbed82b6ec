# What each Argo CD component must be restarted for. src/policy/profile.rs explains the fields.
name: argocd
title: Argo CD
componentLabel: app.kubernetes.io/component
# argocd-operator calls the ApplicationSet controller and the notifications controller just that.
sharedComponent: [controller, app.kubernetes.io/name]
namedByAll: argocd-cmd-params-cm
neverRenamed: [argocd-server-tls]
image: argocd
mainSource: argocd-cm

# What is checked before a restart, for the components that it can stop.
gates:
- {source: argocd-cm, stops: [application-controller, server, dex-server], required: true}
- {source: argocd-cmd-params-cm, byEnv: true}
- {source: argocd-rbac-cm, stops: [server]}
- {source: secret/argocd-secret, stops: [server, dex-server], required: true}
- {source: secret/argocd-server-tls, stops: [server, dex-server]}

references:
  defaultSecret: secret/argocd-secret
  label: [app.kubernetes.io/part-of, argocd]

# The labels are those of upstream's manifests, of the chart, and of the chart's redis-ha.
dependency:
  title: Redis
  source: secret/argocd-redis
  labels:
    app.kubernetes.io/name: [argocd-redis, argocd-redis-ha, argocd-redis-ha-haproxy]
    app.kubernetes.io/component: [redis]
    app: [redis-ha, redis-ha-haproxy]

components:
- name: argocd-application-controller
  component: application-controller
  readOnce:
  # Read when a cluster's cache is built.
  - source: argocd-cm
    keys: [resource.customLabels, resource.respectRBAC]
  # Read when it begins to watch the list of clusters.
  - source: argocd-cm
    keys: [cluster.inClusterEnabled]
  # Copied into caches. Actions are read on each use.
  - source: argocd-cm
    keys:
    - resource.customizations
    - resource.customizations.*
    - resource.exclusions
    - resource.inclusions
    - resource.compareoptions
    - resource.ignoreResourceUpdatesEnabled
    - application.instanceLabelKey
    - application.resourceTrackingMethod
    - installationID
    except: [resource.customizations.actions.*]
  # src/argocd/refresh/scope.rs says which Applications each key concerns.
  dependents:
    group: argoproj.io
    resource: applications
    source: argocd-cm
    keys:
    - resource.customizations
    - resource.customizations.health.*
    - resource.customizations.useOpenLibs.*
    - resource.customizations.ignoreDifferences.*
    - resource.customizations.ignoreResourceUpdates.*
    - resource.customizations.knownTypeFields.*
    - resource.exclusions
    - resource.inclusions
    - resource.compareoptions
    - resource.ignoreResourceUpdatesEnabled
    - resource.customLabels
    - resource.respectRBAC
    - resource.sensitive.mask.annotations
    - application.instanceLabelKey
    - application.resourceTrackingMethod
    - application.allowedNodeLabels
    - installationID
    - cluster.inClusterEnabled
    - globalProjects
    - kustomize.*
    - helm.valuesFileSchemes
    - helm.enable
    - jsonnet.enable
    # The controller rebuilds its caches for these.
    pickedUp:
    - resource.customizations
    - resource.customizations.*
    - resource.exclusions
    - resource.inclusions
    - resource.compareoptions
    - resource.ignoreResourceUpdatesEnabled
    - application.instanceLabelKey
    - application.resourceTrackingMethod
    - installationID
    # Without this key it cannot parse its settings as a whole, and tells its caches of no change.
    pickedUpIf: {source: secret/argocd-secret, key: server.secretkey}

- name: argocd-server
  component: server
  readOnce:
  # It reloads most of single sign-on itself, but not the HTTP client that verifies tokens.
  - source: argocd-cm
    keys: [exec.shells, webhook.*, oidc.*, dex.config]
  - source: secret/argocd-secret
    keys: [webhook.azuredevops.*]
  resolvesOnce:
  # It reloads an extension when the text changes, but not when a Secret does.
  - source: argocd-cm
    keys: [oidc.config, dex.config, extension.config*]
  - source: secret/argocd-secret
    keys: [webhook.azuredevops.*]
  generates:
  - {source: secret/argocd-secret, key: server.secretkey}
  - source: secret/argocd-secret
    key: admin.password
    orEmpty: true
    unless:
    - {source: argocd-cm, key: admin.enabled, values: ["false", "False", "FALSE", "f", "F", "0"]}
  - source: secret/argocd-secret
    key: tls.crt
    unless: &needs-no-certificate
    - {source: argocd-cmd-params-cm, key: server.insecure, values: ["true", "True", "TRUE"]}
    - {source: secret/argocd-server-tls, key: tls.crt}
  - {source: secret/argocd-secret, key: tls.key, unless: *needs-no-certificate}

# The plugins' argocd-cmp-cm is mounted, so the pod spec shows it.
- name: argocd-repo-server
  component: repo-server

- name: argocd-applicationset-controller
  component: applicationset-controller
  readOnce:
  - source: secret/argocd-secret
    keys: &webhook-keys [webhook.github.secret, webhook.gitlab.secret, webhook.azuredevops.*]
  resolvesOnce:
  - {source: secret/argocd-secret, keys: *webhook-keys}
  # If it starts before the server has written this key, it never listens for webhooks.
  awaits:
  - {source: secret/argocd-secret, keys: [server.secretkey]}

- name: argocd-notifications-controller
  component: notifications-controller

- name: argocd-dex-server
  component: dex-server

- name: argocd-commit-server
  component: commit-server

# Argo CD reads these live, or writes them itself.
never:
- {source: argocd-cm, keys: [admin.enabled, accounts.*]}
- {source: secret/argocd-secret, keys: [server.secretkey, tls.*, admin.*, accounts.*]}
- {source: argocd-ssh-known-hosts-cm, keys: ["*"]}
- {source: argocd-tls-certs-cm, keys: ["*"]}
- {source: argocd-gpg-keys-cm, keys: ["*"]}
- {source: argocd-app-controller-shard-cm, keys: ["*"]}
# The server hands these files out as they are on disk.
- {source: argocd-styles-cm, keys: ["*"]}
# Read on each request. A restart would also lose the very state that is to be profiled.
- {source: argocd-cmd-params-cm, keys: ["*.profile.enabled"]}
# Read for each connection to repo-server. The CAs beside them are read once.
- {source: secret/argocd-repo-server-mtls, keys: [client.crt, client.key]}

yaml:
- source: argocd-cm
  keys:
  - resource.customizations
  - resource.customizations.ignoreDifferences.*
  - resource.customizations.ignoreResourceUpdates.*
  - resource.customizations.knownTypeFields.*
  - resource.exclusions
  - resource.inclusions
  - resource.compareoptions
  - dex.config
  - oidc.config
- source: argocd-cmp-cm
  keys: ["*.yaml"]
