//! Argo CD's cluster Secrets and its notifications, in the light of the other objects of the input.
//!
//! Argo CD reads these while it runs, so no restart depends on them, and the gate does not check them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    argocd::{Secrets, diagnose_manifest},
    keys::excuse_placeholder,
    report::{Diagnostic, MAX_PER_RULE},
    unrendered::Patches,
};
use crate::{
    argocd::lint::{
        Findings, cluster,
        notifications::{self, Definitions},
        placement::MAX_KEYS,
    },
    commands::sources,
    manifest::{self, Document, ManifestObject},
    model::{
        finding::{Finding, Severity},
        source::SourceKind,
    },
};

/// A file, a namespace, and a key with a value that no two clusters may share. Another file may be for another install.
type ClusterIdentity<'a> = (&'a str, Option<&'a str>, &'static str, String);

/// What the objects of the input show of each other. It has no `Debug`, since it holds a Secret's values.
pub struct ClustersAndNotifications<'a> {
    patches: &'a Patches,
    is_a_sweep: bool,
    /// The name of the first Secret that has each identity.
    clusters: BTreeMap<ClusterIdentity<'a>, &'a str>,
    /// What the notifications define in each namespace, and in all of them together.
    by_namespace: BTreeMap<Option<&'a str>, Definitions<'a>>,
    everywhere: Definitions<'a>,
}

impl<'a> ClustersAndNotifications<'a> {
    /// `is_a_sweep` is set for a repository's files, to which kustomize may yet add labels.
    pub fn find(documents: &'a [Document], patches: &'a Patches, is_a_sweep: bool) -> Self {
        let (clusters, by_namespace, everywhere) = Default::default();
        let mut found = Self { patches, is_a_sweep, clusters, by_namespace, everywhere };
        for object in manifest::objects(documents) {
            if secret_type(&object) == Some(cluster::TYPE) {
                for identity in identities(&object, &decoded(&object)) {
                    found.clusters.entry(identity).or_insert(object.name().unwrap_or_default());
                }
            }
            // The format from before version 1.0 defines services in the Secret.
            let has_old_services = object.name() == Some(notifications::SECRET)
                && sources::entries(object.value).any(|(key, _)| key == "notifiers.yaml");
            if is_notifications(&object) || has_old_services {
                for defined in [found.by_namespace.entry(object.namespace()).or_default(), &mut found.everywhere] {
                    defined.is_partial |= has_old_services || patches.contains(&object);
                    sources::entries(object.value).for_each(|(key, _)| defined.add(key));
                }
            }
        }
        found
    }

    /// `None` unless the object is meant as a cluster Secret, or is argocd-notifications-cm.
    pub fn check(&self, object: &ManifestObject<'a>, secrets: &Secrets<'a>) -> Option<Vec<Diagnostic>> {
        if is_notifications(object) {
            return Some(diagnose_manifest(object, self.check_notifications(object, secrets)));
        }
        // SOPS leaves nothing to read.
        if object.kind != "Secret" || object.value["sops"].is_object() {
            return None;
        }
        let values = decoded(object);
        match secret_type(object) {
            Some(cluster::TYPE) => Some(self.check_cluster(object, &values)),
            None if self.is_a_sweep => None,
            label => {
                let findings = cluster::check_label(label, &values);
                (!findings.is_empty()).then(|| diagnose_manifest(object, findings))
            }
        }
    }

    fn check_cluster(&self, object: &ManifestObject<'a>, values: &cluster::Values<'_>) -> Vec<Diagnostic> {
        // A controller is likely to fill an empty one.
        let mut findings = cluster::check(values, !values.is_empty() && !self.patches.contains(object));
        for finding in &mut findings {
            excuse_placeholder(finding, values.get(finding.key.as_str()).map_or("", String::as_str), object);
        }
        for identity @ (_, _, key, _) in &identities(object, values) {
            let first = self.clusters.get(identity).filter(|first| Some(**first) != object.name());
            let effect = match *key {
                "name" => "an Application whose destination has this name fails",
                _ => "Argo CD uses only one of the two Secrets for this address",
            };
            findings.extend(first.map(|first| Finding {
                severity: Severity::Warning,
                key: (*key).to_owned(),
                line: None,
                cause: format!("the cluster in secret/{first} has the same {key}"),
                effect: effect.to_owned(),
                fix: "change it, or remove one of the two Secrets".to_owned(),
                affects: Vec::new(),
            }));
        }
        diagnose_manifest(object, findings)
    }

    fn check_notifications(&self, object: &ManifestObject<'a>, secrets: &Secrets<'a>) -> Vec<Finding> {
        // A manifest that names no namespace can be a part of the ConfigMap in any.
        let own = self.by_namespace.get(&object.namespace()).filter(|_| !self.by_namespace.contains_key(&None));
        let mut findings = Findings::default();
        let data = object.value["data"].as_object().into_iter().flatten().take(MAX_KEYS);
        for (key, value) in data.filter_map(|(key, value)| Some((key, value.as_str()?))) {
            let mut found = notifications::check_key(key, value, own.unwrap_or(&self.everywhere));
            for finding in &mut found {
                excuse_placeholder(finding, value, object);
            }
            findings.extend(found);
            findings.extend(secrets.check_notifications(key, value, object.namespace()));
        }
        findings.finish()
    }

    /// The subscriptions in an object's annotations, if the input has the triggers of its install.
    pub fn check_subscriptions(&self, object: &ManifestObject<'a>) -> Vec<Diagnostic> {
        let path: &[&str] = match object.kind {
            "Application" | "AppProject" => &["metadata", "annotations"],
            "ApplicationSet" => &["spec", "template", "metadata", "annotations"],
            _ => return Vec::new(),
        };
        let mut near = self.by_namespace.iter().filter(|(namespace, _)| object.may_be_in(**namespace));
        if !near.any(|(_, defined)| defined.has_triggers()) {
            return Vec::new();
        }
        // With self-service notifications, the ConfigMap in Argo CD's namespace serves the others too.
        let annotations = object.strings(path).into_iter().take(MAX_KEYS);
        let findings =
            annotations.flat_map(|(name, value)| notifications::check_annotation(&name, &value, &self.everywhere));
        findings.take(MAX_PER_RULE).map(|finding| Diagnostic::of_finding(object, path, finding)).collect()
    }
}

fn is_notifications(object: &ManifestObject<'_>) -> bool {
    object.kind == "ConfigMap" && object.name() == Some(notifications::CONFIG_MAP)
}

fn secret_type<'a>(object: &ManifestObject<'a>) -> Option<&'a str> {
    object.at(&["metadata", "labels", cluster::TYPE_LABEL]).as_str().filter(|_| object.kind == "Secret")
}

/// Empty if the API server would refuse a value, which has a finding of its own.
fn decoded<'a>(secret: &ManifestObject<'a>) -> cluster::Values<'a> {
    let values = sources::values(secret, SourceKind::Secret).unwrap_or_default();
    values.into_iter().map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes).into_owned())).collect()
}

fn identities<'a>(secret: &ManifestObject<'a>, values: &cluster::Values<'_>) -> Vec<ClusterIdentity<'a>> {
    let keys = [("name", values.get("name").map_or("", String::as_str)), ("server", cluster::server(values))];
    let given = keys.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(key, value)| (secret.document.file.as_str(), secret.namespace(), key, value.to_owned())).collect()
}

/// The errors and warnings that the `new` rendered manifests have, and the `old` ones do not.
pub fn new_findings(old: &[Document], new: &[Document]) -> Vec<Diagnostic> {
    let identity = |found: &Diagnostic| (found.object.clone(), found.key.clone(), found.cause.clone());
    let known: BTreeSet<_> = all_findings(old).iter().map(identity).collect();
    let mut found = all_findings(new);
    found.retain(|found| found.severity != Severity::Note && !known.contains(&identity(found)));
    found
}

fn all_findings(documents: &[Document]) -> Vec<Diagnostic> {
    let (patches, mut secrets, mut found) = (Patches::find(documents), Secrets::default(), Vec::new());
    manifest::objects(documents).for_each(|object| secrets.add(&object));
    let input = ClustersAndNotifications::find(documents, &patches, false);
    for object in manifest::objects(documents) {
        found.extend(input.check(&object, &secrets).into_iter().flatten());
        found.extend(input.check_subscriptions(&object));
    }
    found
}
