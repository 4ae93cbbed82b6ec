//! What each Argo CD component must be restarted for.
//!
//! A profile is what the pod spec consumes, plus `read_once`, minus [`NEVER`].

use std::collections::BTreeMap;

use crate::{
    model::source::{Source, SourceKind},
    policy::{
        annotations::not_one_of,
        keys::{Entries, Keys},
        uses::Use,
        watched::Rule,
    },
};

pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
const ARGOCD_CM: &str = "argocd-cm";
/// Every component takes variables from it.
const PARAMS_CM: &str = "argocd-cmd-params-cm";

pub struct Profile {
    pub name: &'static str,
    /// The value of [`COMPONENT_LABEL`] that names it.
    pub component: &'static str,
    /// Whether a `dex.config` that does not parse stops it.
    reads_dex_config: bool,
    /// What it reads through the API and then keeps, which a pod spec does not show.
    read_once: &'static [Row],
}

struct Row {
    kind: SourceKind,
    name: &'static str,
    keys: &'static [&'static str],
    except: &'static [&'static str],
}

const fn config_map(name: &'static str, keys: &'static [&'static str]) -> Row {
    Row { kind: SourceKind::ConfigMap, name, keys, except: &[] }
}

const fn secret(name: &'static str, keys: &'static [&'static str]) -> Row {
    Row { kind: SourceKind::Secret, name, keys, except: &[] }
}

const fn profile(name: &'static str, component: &'static str, read_once: &'static [Row]) -> Profile {
    Profile { name, component, reads_dex_config: false, read_once }
}

#[rustfmt::skip]
pub const PROFILES: [Profile; 7] = [
    profile("argocd-application-controller", "application-controller", &[
        // Read once, when a cluster's cache is built.
        config_map(ARGOCD_CM, &["resource.customLabels", "resource.respectRBAC"]),
        // Read once, when it begins to watch the list of clusters.
        config_map(ARGOCD_CM, &["cluster.inClusterEnabled"]),
        // Copied into caches. Actions are read on each use.
        Row {
            except: &["resource.customizations.actions.*"],
            ..config_map(ARGOCD_CM, &[
                "resource.customizations",
                "resource.customizations.*",
                "resource.exclusions",
                "resource.inclusions",
                "resource.compareoptions",
                "resource.ignoreResourceUpdatesEnabled",
                "application.instanceLabelKey",
                "application.resourceTrackingMethod",
                "installationID",
            ])
        },
    ]),
    Profile {
        reads_dex_config: true,
        ..profile("argocd-server", "server", &[
            // It reloads most of single sign-on itself, but not the HTTP client that verifies tokens.
            config_map(ARGOCD_CM, &["exec.shells", "webhook.*", "oidc.*", "dex.config"]),
            secret("argocd-secret", &["webhook.azuredevops.*"]),
        ])
    },
    // The plugins' argocd-cmp-cm is mounted, so the pod spec shows it.
    profile("argocd-repo-server", "repo-server", &[]),
    profile("argocd-applicationset-controller", "applicationset-controller", &[
        secret("argocd-secret", &["webhook.github.secret", "webhook.gitlab.secret", "webhook.azuredevops.*"]),
    ]),
    profile("argocd-notifications-controller", "notifications-controller", &[]),
    Profile { reads_dex_config: true, ..profile("argocd-dex-server", "dex-server", &[]) },
    profile("argocd-commit-server", "commit-server", &[]),
];

/// Read live, or written by Argo CD itself. These never count just because a pod spec consumes them.
const NEVER: [Row; 9] = [
    config_map(ARGOCD_CM, &["admin.enabled", "accounts.*"]),
    secret("argocd-secret", &["server.secretkey", "tls.*", "admin.*", "accounts.*"]),
    config_map("argocd-ssh-known-hosts-cm", &["*"]),
    config_map("argocd-tls-certs-cm", &["*"]),
    config_map("argocd-gpg-keys-cm", &["*"]),
    config_map("argocd-app-controller-shard-cm", &["*"]),
    // The server hands these files out as they are on disk.
    config_map("argocd-styles-cm", &["*"]),
    // Read on each request. A restart would also lose the very state that is to be profiled.
    config_map(PARAMS_CM, &["*.profile.enabled"]),
    // Read for each connection to repo-server. The CAs beside them are read once.
    secret("argocd-repo-server-mtls", &["client.crt", "client.key"]),
];

/// The keys whose values Argo CD parses as YAML.
const YAML_VALUED: [Row; 2] = [
    config_map(
        ARGOCD_CM,
        &[
            "resource.customizations",
            "resource.customizations.ignoreDifferences.*",
            "resource.customizations.ignoreResourceUpdates.*",
            "resource.customizations.knownTypeFields.*",
            "resource.exclusions",
            "resource.inclusions",
            "resource.compareoptions",
            "dex.config",
            "oidc.config",
        ],
    ),
    config_map("argocd-cmp-cm", &["*.yaml"]),
];

/// The check of argocd-cm that comes before any restart.
#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    pub source: Source,
    /// Whether findings that concern only the server and dex count.
    pub dex: bool,
}

/// A profile, with its sources under the names that one install gives them.
pub struct Knowledge {
    pub gate: Gate,
    pub read_once: Vec<(Source, Rule)>,
    pub never: Entries,
    pub yaml: Entries,
}

/// The profile of the component that the labels name. Redis has none.
pub fn for_labels(labels: &BTreeMap<String, String>) -> Option<&'static Profile> {
    let component = labels.get(COMPONENT_LABEL)?;
    PROFILES.iter().find(|profile| profile.component == component)
}

pub fn find(name: &str, labels: &BTreeMap<String, String>) -> Result<&'static Profile, String> {
    let names = PROFILES.map(|profile| profile.name);
    if name.eq_ignore_ascii_case("argocd") {
        return for_labels(labels).ok_or_else(|| {
            format!(
                "the label {COMPONENT_LABEL} names no Argo CD component; set it, or use one of {}",
                names.join(", ")
            )
        });
    }
    let found = PROFILES.iter().find(|profile| profile.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| not_one_of(name, &[&["argocd"], &names[..]].concat()))
}

impl Profile {
    pub fn apply_to(&self, uses: &[Use]) -> Knowledge {
        // kustomize's namePrefix and nameSuffix rename the references in the pod spec, which so gives them away.
        let names = || uses.iter().map(|found| found.source.name.as_str());
        let (prefix, suffix) = names().find_map(|name| unhashed(name).split_once(PARAMS_CM)).unwrap_or_default();
        let source = |row: &Row| {
            let renamed = format!("{prefix}{}{suffix}", row.name);
            let in_spec = names().find(|name| [renamed.as_str(), row.name].contains(&unhashed(name)));
            Source::new(row.kind, in_spec.unwrap_or(&renamed))
        };
        let entries = |rows: &[Row]| rows.iter().map(|row| (source(row), Keys::from_iter(row.keys))).collect();
        let rule = |row: &Row| Rule { except: Keys::from_iter(row.except), ..Rule::new(Keys::from_iter(row.keys)) };
        Knowledge {
            gate: Gate { source: source(&config_map(ARGOCD_CM, &[])), dex: self.reads_dex_config },
            read_once: self.read_once.iter().map(|row| (source(row), rule(row))).collect(),
            never: entries(&NEVER),
            yaml: entries(&YAML_VALUED),
        }
    }
}

/// Without the hash that kustomize's generators add to one object's name.
fn unhashed(name: &str) -> &str {
    let is_hash = |end: &str| end.len() == 10 && end.bytes().all(|byte| b"2456789bcdfghkmt".contains(&byte));
    name.rsplit_once('-').filter(|(_, end)| is_hash(end)).map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::{Subject, peers::Marks, read};

    #[test]
    fn keys_read_live_are_dropped_and_their_neighbours_kept() {
        let spec = json!({"containers": [{"name": "app", "envFrom": [
            {"configMapRef": {"name": PARAMS_CM}},
            {"secretRef": {"name": "argocd-repo-server-mtls"}},
        ]}]});
        let parsed = read(&Subject {
            namespace: None,
            labels: &BTreeMap::new(),
            workload: &[("reroll/profile".to_owned(), "argocd-application-controller".to_owned())].into(),
            template: &BTreeMap::new(),
            spec: &serde_json::from_value(spec).unwrap(),
        });
        let restarts = |source: &Source, key| parsed.policy.sources[source].is_relevant(key, Marks::default());
        let params = Source::config_map(PARAMS_CM);
        assert!(!restarts(&params, "controller.profile.enabled"));
        assert!(restarts(&params, "controller.log.level"));
        let mtls = Source::new(SourceKind::Secret, "argocd-repo-server-mtls");
        assert!(!restarts(&mtls, "client.crt"));
        assert!(restarts(&mtls, "server-ca.crt"));
        assert!(restarts(&Source::config_map(ARGOCD_CM), "cluster.inClusterEnabled"));
    }
}
