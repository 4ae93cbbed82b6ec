# Settings, and the components that do not start with them. tests/gate.rs holds `plan` and `check` to this list, and
# tests/cluster/real_argocd/gate.rs holds the list to Argo CD's own programs.
#
# A case gives keys under cm, params, rbac, secret or tls (argocd-server-tls). A null removes a key, and also keeps
# apart the cases that would affect each other. CERT, KEY, EC_CERT and EC_KEY stand for two generated pairs.

# argocd-cm
- {stops: [controller, server, dex], unlabelled: true}
- {stops: [controller], cm: {resource.customizations.Health.Pod: "return {}"}}
- {stops: [controller], cm: {resource.customizations.health.: "return {}"}}
- {stops: [controller], cm: {resource.customizations.health.apps_v1_Deployment: "return {}"}}
- {stops: [controller], cm: {resource.customizations.useOpenLibs.Pod: "yes"}}
- {stops: [controller], cm: {resource.ignoreResourceUpdatesEnabled: "on"}}
- {stops: [controller], cm: {resource.customizations.ignoreDifferences.all: "- /spec"}}
- {stops: [controller], cm: {resource.customizations.ignoreResourceUpdates.Pod: "jsonPointers: ["}}
- {stops: [controller], cm: {resource.customizations.knownTypeFields.Pod: "field: spec"}}
- {stops: [controller], cm: {resource.exclusions: "- kinds: Pod"}}
- {stops: [controller], cm: {resource.inclusions: "kinds: [Pod]"}}
- {stops: [controller], cm: {resource.compareoptions: "ignoreAggregatedRoles: 'true'"}}
- {stops: [controller], cm: {resource.customizations: "Pod:\n  health.lua: 1"}}
- {stops: [controller], cm: {resource.customizations: "Pod:\n"}}
- {stops: [controller], withApplication: true, cm: {resource.respectRBAC: Strict}}
- {stops: [], withApplication: true, cm: {resource.respectRBAC: normal}}
- {stops: [], cm: {resource.exclusions: "- kinds: [Event]", resource.customizations.useOpenLibs.Pod: T}}
- {stops: [server, dex], cm: {url: "https://a.example", dex.config: "logger: {}"}}
- {stops: [server, dex], cm: {url: "https://a.example", dex.config: "connectors: [{id: a}]"}}
- {stops: [server, dex], cm: {url: "https://a.example", dex.config: "connectors: [{type: github}]"}}
- {stops: [], cm: {url: null, dex.config: "logger: {}"}}
- {stops: [], cm: {url: "https://a.example", dex.config: "connectors: [", additionalUrls: "['https://b.example:x']"}}
- {stops: [server], cm: {accounts.ci.enabled: "yes"}}
- {stops: [server], cm: {accounts.ci.enabled: ""}}
- {stops: [], cm: {accounts.ci.enabled: "1", accounts.a.b.enabled: "yes", admin.enabled: "yes"}}
- {stops: [server], cm: {url: "https://a.example\n", dex.config: null}}
- {stops: [server], cm: {url: "https://{{ domain }}", dex.config: null}}
- {stops: [server], cm: {url: "https://a.example:PORT", dex.config: null}}
- {stops: [server], cm: {url: "10.0.0.1:8080", dex.config: null}}
- {stops: [server], cm: {url: "https://[::1", dex.config: null}}
- {stops: [server, dex], cm: {url: "https://a.example/100%", dex.config: "connectors: []"}}
- {stops: [server, dex], cm: {url: "https://a.example", dex.config: "connectors: []", additionalUrls: "['https://b.example:x']"}}
- {stops: [], cm: {url: "a.example:8080/100%", dex.config: "connectors: []", additionalUrls: "['https://<b>/a b?100%']"}}

# argocd-rbac-cm
- {stops: [server], rbac: {policy.csv: "p, role:a, applications, get, */*, allow\ng, auditors role:a\n"}}
- {stops: [server], rbac: {policy.csv: "p, role:a, applications, get, */*"}}
- {stops: [server], rbac: {policy.csv: "g, a, role:a,"}}
- {stops: [server], rbac: {policy.more.csv: "G, a, role:a"}}
- {stops: [server], rbac: {policy.csv: "g, \"a\" , role:a"}}
- {stops: [server], rbac: {policy.csv: "g, a\"b, role:a"}}
- {stops: [server], rbac: {scopes: groups}}
- {stops: [server], rbac: {scopes: "[groups"}}
- stops: []
  rbac:
    policy.csv: "  # a \"comment\r\n\n\"g\", \"CN=a,\"\"b\"\"\", role:a\r\np,a,b,c,d,perhaps\nm, anything"
    policy.old: "g, a"
    policy.matchMode: other
    scopes: "[groups, 1]"

# argocd-secret and argocd-server-tls
- {stops: [dex], secret: {server.secretkey: null, tls.crt: CERT, tls.key: KEY}}
- {stops: [server], secret: {admin.tokens: "[{"}}
- {stops: [server], secret: {admin.tokens: '[{"id": "a", "iat": "1"}]'}}
- {stops: [], secret: {admin.tokens: '[null, {"ID": "a", "iat": 1, "other": []}]', admin.passwordMtime: soon}}
- {stops: [server], cm: {accounts.bo: login}, secret: {accounts.bo.passwordMtime: "2024-01-02T03:04:05Z\n"}}
- {stops: [server], cm: {accounts.bo: login}, secret: {accounts.bo.passwordMtime: "2024-02-30T03:04:05Z"}}
- {stops: [], cm: {accounts.bo: null}, secret: {accounts.bo.passwordMtime: soon}}
- {stops: [], cm: {accounts.bo: login}, secret: {accounts.bo.passwordMtime: "2024-01-02T3:04:05,1+01:00", accounts.bo.tokens: "[{"}}
- {stops: [server, dex], secret: {tls.crt: "", tls.key: ""}}
- {stops: [server, dex], secret: {tls.crt: CERT, tls.key: CERT}}
- {stops: [server, dex], secret: {tls.crt: CERT, tls.key: EC_KEY}}
- {stops: [server, dex], secret: {tls.crt: EC_CERT, tls.key: KEY}}
- {stops: [server, dex], secret: {tls.crt: "-----BEGIN CERTIFICATE-----\nMIIDAAAA\n-----END CERTIFICATE-----\n", tls.key: KEY}}
- {stops: [server, dex], secret: {tls.crt: CERT, tls.key: "-----BEGIN X PRIVATE KEY-----\nAAAA\n-----END X PRIVATE KEY-----\n"}}
- {stops: [], secret: {tls.crt: EC_CERT, tls.key: EC_KEY}}
- {stops: [], secret: {tls.crt: nonsense, tls.key: null}}
- {stops: [], secret: {tls.crt: "", tls.key: ""}, tls: {tls.crt: CERT, tls.key: KEY}}
- {stops: [server, dex], secret: {tls.crt: CERT, tls.key: KEY}, tls: {tls.crt: CERT, tls.key: EC_KEY}}

# argocd-cmd-params-cm: values of the wrong type
- {stops: [controller], params: {controller.log.level: verbose}}
- {stops: [server], params: {server.log.level: '"warn"'}}
- {stops: [repo], params: {reposerver.log.level: "info\n"}}
- {stops: [appset], params: {applicationsetcontroller.log.level: verbose, applicationsetcontroller.debug: null}}
- {stops: [appset], params: {applicationsetcontroller.log.level: verbose, applicationsetcontroller.debug: "TRUE"}}
- {stops: [notifications], params: {notificationscontroller.log.level: verbose}}
- {stops: [dex], params: {dexserver.log.level: verbose}}
- {stops: [commit], params: {commitserver.log.level: verbose}}
- {stops: [controller], params: {controller.log.format: yaml}}
- {stops: [server], params: {server.log.format: yaml}}
- {stops: [repo], params: {reposerver.log.format: yaml}}
- {stops: [appset], params: {applicationsetcontroller.log.format: yaml}}
- {stops: [notifications], params: {notificationscontroller.log.format: yaml}}
- {stops: [dex], params: {dexserver.log.format: yaml}}
- {stops: [commit], params: {commitserver.log.format: yaml}}
- {stops: [], params: {controller.log.level: WARNING, server.log.level: "", notificationscontroller.log.level: "", dexserver.log.format: Text}}
- {stops: [controller, server, repo], params: {redis.compression: GZIP}}
- {stops: [], params: {redis.compression: none}}
- {stops: [appset], params: {applicationsetcontroller.policy: create}}
- {stops: [], params: {applicationsetcontroller.policy: create-only}}
- {stops: [repo], params: {reposerver.max.combined.directory.manifests.size: 10MB}}
- {stops: [repo], params: {reposerver.streamed.manifest.max.tar.size: 1K}}
- {stops: [repo], params: {reposerver.streamed.manifest.max.extracted.size: 1 G}}
- {stops: [repo], params: {reposerver.helm.manifest.max.extracted.size: 1g}}
- {stops: [repo], params: {reposerver.oci.manifest.max.extracted.size: 1.2.3}}
- {stops: [], params: {reposerver.streamed.manifest.max.tar.size: 1e+06, reposerver.helm.manifest.max.extracted.size: M, reposerver.oci.manifest.max.extracted.size: .5Gi}}
- {stops: [server], params: {server.listen.address: "0.0.0.0:8080"}}
- {stops: [repo], params: {reposerver.listen.address: "::"}}
- {stops: [commit], params: {commitserver.listen.address: "0.0.0.0 "}}
- {stops: [commit], params: {commitserver.metrics.listen.address: "0.0.0.0:8087"}}
- {stops: [], params: {server.listen.address: "[::]", server.metrics.listen.address: "::", reposerver.metrics.listen.address: "::"}}
- {stops: [server], params: {server.rootpath: "/argocd "}}
- {stops: [server], params: {server.rootpath: "/${ROOT}"}}
- {stops: [], params: {server.rootpath: /argocd/}}
- {stops: [controller], params: {controller.metrics.application.labels: "team-name, team.name"}}
- {stops: [controller], params: {controller.metrics.cluster.labels: "a,a"}}
- {stops: [], params: {controller.metrics.application.labels: "a,,A", controller.metrics.application.conditions: "a,a"}}
- {stops: [controller, server, repo], params: {otlp.address: "localhost:4317\n"}}
- {stops: [server], params: {repo.server: "localhost:8081%"}}
- {stops: [], params: {otlp.address: "localhost:4317", otlp.headers: a, otlp.attrs: a}}

# argocd-cmd-params-cm: combinations
- {stops: [server], params: {server.tls.minversion: "1", server.tls.maxversion: null}}
- {stops: [server], params: {server.tls.minversion: null, server.tls.maxversion: TLS1.3}}
- {stops: [server], params: {server.tls.minversion: null, server.tls.maxversion: "1.1", server.insecure: "true"}}
- {stops: [], params: {server.tls.minversion: "1.0", server.tls.maxversion: "1.2"}}
- {stops: [server], params: {server.tls.minversion: null, server.tls.ciphers: TLS_RSA_WITH_AES_256_GCM_SHA384}}
- {stops: [server], params: {server.tls.minversion: null, server.tls.ciphers: list}}
- {stops: [], params: {server.tls.minversion: "1.3", server.tls.ciphers: nonsense}}
- {stops: [repo], params: {reposerver.tls.minversion: "1.4", reposerver.tls.maxversion: null}}
- {stops: [repo], params: {reposerver.tls.minversion: "1.3", reposerver.tls.maxversion: "1.2"}}
- {stops: [repo], params: {reposerver.tls.minversion: null, reposerver.tls.ciphers: "TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384"}}
- {stops: [], params: {reposerver.tls.minversion: null, reposerver.tls.ciphers: "TLS_AES_128_GCM_SHA256 : TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"}}
- {stops: [repo], params: {reposerver.disable.tls: "true", reposerver.client.ca.path: ""}}
- {stops: [], params: {reposerver.disable.tls: "yes"}}
- {stops: [appset], params: {applicationsetcontroller.namespaces: a, applicationsetcontroller.enable.scm.providers: "no"}}
- {stops: [], params: {applicationsetcontroller.namespaces: a, applicationsetcontroller.enable.scm.providers: "false"}}
- {stops: [], params: {applicationsetcontroller.namespaces: a, applicationsetcontroller.allowed.scm.providers: "https://git.example"}}
- {stops: [controller], params: {controller.k8s.client.qps: null, controller.k8s.client.burst: "0"}}
- {stops: [server], params: {server.k8s.client.qps: "0.4", server.k8s.client.burst: null}}
- {stops: [appset], params: {applicationsetcontroller.k8s.client.qps: "5", applicationsetcontroller.k8s.client.burst: "0"}}
- {stops: [], params: {controller.k8s.client.qps: "0", controller.k8s.client.burst: "0"}}
- {stops: [controller], withApplication: true, params: {controller.cluster.cache.events.processing.interval: 0s}}
- {stops: [], withApplication: true, params: {controller.cluster.cache.events.processing.interval: "0", controller.cluster.cache.batch.events.processing: "false"}}
- {stops: [server], params: {server.dex.server: "dex:http"}, cm: {url: "https://a.example", dex.config: "connectors: []"}}
- {stops: [server], params: {server.dex.server: "https://dex\n"}, cm: {url: "https://a.example", oidc.config: "issuer: https://b.example"}}
- {stops: [], params: {server.dex.server: "dex:http"}, cm: {url: "https://a.example", dex.config: "", oidc.config: null}}
