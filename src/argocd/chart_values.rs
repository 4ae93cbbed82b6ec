//! Which values the argo-cd Helm chart reads, and which it does not. As of chart 10.1.1.

use serde_json::Value;

/// A value that none of the chart's templates reads.
pub struct Unread {
    /// The values that it may be under, with dots between their steps.
    pub parents: &'static [&'static str],
    pub name: &'static str,
    pub fix: &'static str,
}

const fn unread(parents: &'static [&'static str], name: &'static str, fix: &'static str) -> Unread {
    Unread { parents, name, fix }
}

/// The components whose logs only `configs.params` sets. dex and notifications still have values of their own.
const LOGGING: &[&str] = &["controller", "server", "repoServer", "applicationSet"];
/// The components that take `env` and `volumes`.
const PLAIN: &[&str] = &["controller", "server", "repoServer", "dex", "redis"];
/// The components that take `extraEnv` and `extraVolumes`.
const EXTRA: &[&str] = &["applicationSet", "notifications", "commitServer"];
const INGRESSES: &[&str] = &["server.ingress", "server.ingressGrpc", "applicationSet.ingress"];

const TO_PARAMS: &str = "set it under configs.params";
const TO_APPS_CHART: &str = "move it to the argocd-apps chart, or to extraObjects";

pub const UNREAD: &[Unread] = &[
    unread(&["server"], "config", "move its keys to configs.cm"),
    unread(&["server"], "configEnabled", "use configs.cm.create"),
    unread(&["server"], "configAnnotations", "use configs.cm.annotations"),
    unread(&["server"], "rbacConfig", "move its keys to configs.rbac"),
    unread(&["server"], "rbacConfigCreate", "use configs.rbac.create"),
    unread(&["server"], "rbacConfigAnnotations", "use configs.rbac.annotations"),
    unread(&["server"], "additionalApplications", TO_APPS_CHART),
    unread(&["server"], "additionalProjects", TO_APPS_CHART),
    unread(&["server"], "insecure", "set server.insecure under configs.params"),
    unread(&["server.extensions"], "contents", "use server.extensions.extensionList"),
    unread(&["applicationSet"], "enabled", "remove it; to run no ApplicationSet controller, set its replicas to 0"),
    unread(&["applicationSet"], "webhook", "use applicationSet.ingress"),
    unread(LOGGING, "args", TO_PARAMS),
    unread(LOGGING, "logLevel", "use global.logging.level, or the component's log.level under configs.params"),
    unread(LOGGING, "logFormat", "use global.logging.format, or the component's log.format under configs.params"),
    unread(INGRESSES, "hosts", "use hostname and extraHosts"),
    unread(INGRESSES, "paths", "use path and extraPaths"),
    unread(PLAIN, "extraEnv", "use env"),
    unread(PLAIN, "extraEnvFrom", "use envFrom"),
    unread(PLAIN, "extraVolumes", "use volumes"),
    unread(PLAIN, "extraVolumeMounts", "use volumeMounts"),
    unread(EXTRA, "env", "use extraEnv"),
    unread(&["applicationSet", "notifications"], "envFrom", "use extraEnvFrom"),
    unread(&["commitServer"], "extraEnvFrom", "use envFrom"),
    unread(EXTRA, "volumes", "use extraVolumes"),
    unread(EXTRA, "volumeMounts", "use extraVolumeMounts"),
    unread(&["configs"], "knownHosts", "use configs.ssh.knownHosts or configs.ssh.extraHosts"),
    unread(&["configs"], "knownHostsAnnotations", "use configs.ssh.annotations"),
    unread(&["configs"], "tlsCerts", "use configs.tls.certificates"),
    unread(&["configs"], "tlsCertsAnnotations", "use configs.tls.annotations"),
    unread(&["configs"], "gpgKeys", "use configs.gpg.keys"),
    unread(&["configs"], "gpgKeysAnnotations", "use configs.gpg.annotations"),
    unread(&["configs"], "repositoryCredentials", "use configs.credentialTemplates"),
    unread(&["configs.secret"], "argocdServerTlsConfig", "use server.certificateSecret"),
];

/// The mappings whose names are fixed, with all that the chart reads of each.
pub const CLOSED: &[(&str, &str)] = &[
    (
        "configs",
        "clusterCredentials cm cmp credentialTemplates credentialTemplatesAnnotations gpg params rbac repositories \
         repositoriesAnnotations secret ssh styles tls",
    ),
    ("configs.cmp", "annotations create plugins"),
    ("configs.gpg", "annotations keys"),
    (
        "configs.secret",
        "annotations argocdServerAdminPassword argocdServerAdminPasswordMtime azureDevops bitbucketServerSecret \
         bitbucketUUID createSecret extra githubSecret gitlabSecret gogsSecret labels",
    ),
    ("configs.ssh", "annotations create extraHosts knownHosts"),
    ("configs.tls", "annotations certificates create"),
];

/// The mappings in which a key of Argo CD's sources is easily put by mistake. The empty path is the top.
pub const COMPONENTS: &[&str] =
    &["", "global", "controller", "server", "repoServer", "applicationSet", "dex", "notifications", "notifications.cm"];

/// The keys of `configs.cm` that have a default. A null removes such a key, and is printed as `<nil>` for any other.
pub const DEFAULTS_OF_CM: &[&str] = &[
    "admin.enabled",
    "application.instanceLabelKey",
    "application.sync.impersonation.enabled",
    "exec.enabled",
    "resource.customizations.ignoreResourceUpdates.ConfigMap",
    "resource.customizations.ignoreResourceUpdates.Endpoints",
    "resource.customizations.ignoreResourceUpdates.all",
    "resource.customizations.ignoreResourceUpdates.apps_ReplicaSet",
    "resource.customizations.ignoreResourceUpdates.argoproj.io_Application",
    "resource.customizations.ignoreResourceUpdates.argoproj.io_Rollout",
    "resource.customizations.ignoreResourceUpdates.autoscaling_HorizontalPodAutoscaler",
    "resource.customizations.ignoreResourceUpdates.discovery.k8s.io_EndpointSlice",
    "resource.exclusions",
    "statusbadge.enabled",
    "timeout.hard.reconciliation",
    "timeout.reconciliation",
    "timeout.reconciliation.jitter",
];

/// Paths that the values of other charts do not have. One of them shows that values are meant for this chart.
pub const HALLMARKS: &[&str] = &[
    "configs.cm",
    "configs.params",
    "configs.rbac",
    "configs.cmp",
    "configs.clusterCredentials",
    "configs.credentialTemplates",
    "configs.repositories",
    "configs.secret.argocdServerAdminPassword",
    "configs.secret.createSecret",
    "configs.secret.extra",
    "repoServer",
    "applicationSet",
    "commitServer",
    "controller.dynamicClusterDistribution",
    "server.extensions.extensionList",
    "server.rbacConfig",
    "server.additionalApplications",
    "server.additionalProjects",
];

/// Parts of the names of parameters that Argo CD has long read, and that the chart's Pods do not take.
const NOT_PASSED_ON: [&str; 5] =
    [".k8s.client.", ".k8s.tcp.", ".k8s.tls.", "controller.metrics.application.", "controller.metrics.cluster."];

/// Whether a Pod takes this key of `configs.params`, by the chart's templates or by a variable that `values` add.
pub fn is_passed_on(key: &str, values: &Value) -> bool {
    let sections = values.as_object().into_iter().flatten().map(|(_, section)| section);
    let lists = sections.flat_map(|section| [&section["env"], &section["extraEnv"]]);
    let mut variables = lists.filter_map(Value::as_array).flatten();
    !NOT_PASSED_ON.iter().any(|part| key.contains(part))
        || variables.any(|variable| variable["valueFrom"]["configMapKeyRef"]["key"] == key)
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, path::Path};

    use super::*;

    fn templates() -> String {
        let folder = Path::new(&std::env::var_os("ARGO_HELM_SOURCE").unwrap()).join("charts/argo-cd/templates");
        let files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
        files.filter(|path| path.is_file()).map(|path| std::fs::read_to_string(path).unwrap()).collect()
    }

    /// Every `.Values.a.b` in the chart's templates, as `a.b`.
    fn values_in_templates() -> BTreeSet<String> {
        let path = |rest: &str| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '.').collect();
        templates().split(".Values.").skip(1).map(path).collect()
    }

    #[test]
    #[ignore = "needs a checkout of argo-helm in ARGO_HELM_SOURCE"]
    fn upstream_templates_read_what_the_tables_say() {
        let read = values_in_templates();
        let names_under = |parent: &str| -> BTreeSet<&str> {
            read.iter().filter_map(|path| path.strip_prefix(parent)?.strip_prefix('.')?.split('.').next()).collect()
        };
        for unread in UNREAD {
            for parent in unread.parents {
                let names = names_under(parent);
                assert!(!names.is_empty() && !names.contains(unread.name), "{parent}.{}", unread.name);
            }
        }
        let templates = templates();
        let mut keys = templates.lines().filter_map(|line| line.trim().strip_prefix("key: "));
        assert_eq!(keys.find(|key| !is_passed_on(key, &Value::Null)), None);
        for (parent, names) in CLOSED {
            assert_eq!(names_under(parent), names.split(' ').collect(), "{parent}");
        }
    }
}
