//! References to Secrets that the input shows Argo CD cannot resolve.
//!
//! A Secret that is not in the input is normal, as few people keep theirs in Git. No finding quotes the text of a
//! reference, since a password can start with `$` too.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{chart_places, config_map, diagnostic::MAX_PER_RULE};
use crate::{
    argocd::{
        lint::{self, Config, Input, placement},
        references::{self, SecretReference},
    },
    manifest::ManifestObject,
    model::{
        finding::{Finding, Severity},
        source::SourceKind,
    },
};

/// Argo CD looks into a Secret other than argocd-secret only if that has this label and value.
const REQUIRED_LABEL: (&str, &str) = (lint::PART_OF, "argocd");
/// Argo CD keeps the Secrets of clusters apart from all others.
const CLUSTER_LABEL: (&str, &str) = ("argocd.argoproj.io/secret-type", "cluster");

/// What all manifests of one Secret say together. There are several if the input has a base and its patches.
#[derive(Default)]
struct Secret<'a> {
    is_labelled: bool,
    is_a_cluster: bool,
    keys: BTreeSet<&'a str>,
}

/// The Secrets of the input.
#[derive(Default)]
pub struct Secrets<'a> {
    /// By name, and then by namespace.
    known: BTreeMap<&'a str, BTreeMap<Option<&'a str>, Secret<'a>>>,
    /// The names of Secrets that an operator makes or adds to, so that their manifests do not tell all.
    managed: BTreeSet<&'a str>,
    /// The namespaces that have an argocd-cm.
    installs: BTreeSet<Option<&'a str>>,
}

/// Why a reference stays unresolved.
struct UnresolvedReference {
    severity: Severity,
    cause: String,
    fix: String,
}

impl UnresolvedReference {
    fn warning(cause: String, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, cause, fix: fix.into() }
    }
}

impl<'a> Secrets<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        self.add_manifest(object.kind, object.value);
        if config_map::config_of(object) == Some(Config::Settings) {
            self.installs.insert(object.namespace());
        }
        for root in chart_places::all(object) {
            let values = object.at(&root);
            let secret = &values["configs"]["secret"];
            if let Some(extra) = secret["extra"].as_object().filter(|_| secret["createSecret"] != false) {
                let rendered = self.known.entry(Config::Secret.name()).or_default().entry(None).or_default();
                rendered.is_labelled = true;
                rendered.keys.extend(extra.keys().map(String::as_str));
            }
            for extra in values["extraObjects"].as_array().into_iter().flatten() {
                self.add_manifest(extra["kind"].as_str().unwrap_or_default(), extra);
            }
        }
    }

    fn add_manifest(&mut self, kind: &str, manifest: &'a Value) {
        let metadata = &manifest["metadata"];
        let Some(name) = metadata["name"].as_str() else { return };
        if kind == "Secret" {
            let namespace = metadata["namespace"].as_str().filter(|namespace| !namespace.is_empty());
            let secret = self.known.entry(name).or_default().entry(namespace).or_default();
            secret.is_labelled |= metadata["labels"][REQUIRED_LABEL.0] == REQUIRED_LABEL.1;
            secret.is_a_cluster |= metadata["labels"][CLUSTER_LABEL.0] == CLUSTER_LABEL.1;
            let fields = ["data", "stringData"].into_iter().filter_map(|field| manifest[field].as_object());
            secret.keys.extend(fields.flat_map(|entries| entries.keys().map(String::as_str)));
        } else if kind.ends_with("Secret") {
            // Such as a SealedSecret or an ExternalSecret.
            self.managed.insert(manifest["spec"]["target"]["name"].as_str().unwrap_or(name));
        }
    }

    /// The findings about the references in a source, which is in `namespace` if its manifest says so.
    pub fn check(&self, input: &Input, namespace: Option<&str>) -> Vec<Finding> {
        let kind = match input.config {
            Config::Settings => SourceKind::ConfigMap,
            Config::Secret => SourceKind::Secret,
            _ => return Vec::new(),
        };
        let mut found = Vec::new();
        for (key, value) in &input.data {
            let references = references::in_setting(kind, key, value).into_iter();
            for reference in references.filter(|reference| !may_be_meant_otherwise(kind, key, reference)) {
                let Some(UnresolvedReference { severity, cause, fix }) = self.problem(&reference, namespace) else {
                    continue;
                };
                let effect = "Argo CD uses the text of the reference in place of the Secret's value".to_owned();
                let line = Some(reference.line);
                found.push(Finding { severity, key: key.clone(), line, cause, effect, fix, affects: Vec::new() });
                if found.len() == MAX_PER_RULE {
                    return found;
                }
            }
        }
        found
    }

    fn problem(&self, reference: &SecretReference, namespace: Option<&str>) -> Option<UnresolvedReference> {
        let name = reference.secret.as_deref().unwrap_or(Config::Secret.name());
        let copies = self.known.get(name).filter(|_| !self.managed.contains(name))?;
        let in_reach: Vec<&Secret<'_>> = match namespace {
            Some(_) => [namespace, None].iter().filter_map(|namespace| copies.get(namespace)).collect(),
            None => copies.values().take(MAX_PER_RULE).collect(),
        };
        if in_reach.is_empty() {
            // A Secret beside another argocd-cm belongs to that install.
            let other = copies.keys().take(MAX_PER_RULE).find(|other| !self.installs.contains(*other))?.as_ref()?;
            let cause = format!("a reference names the Secret {name}, which is in the namespace {other:?}");
            return Some(UnresolvedReference::warning(cause, "put the Secret in Argo CD's own namespace"));
        }
        if reference.secret.is_some() && !in_reach.iter().any(|secret| secret.is_labelled) {
            let (label, value) = REQUIRED_LABEL;
            let cause = format!("a reference names the Secret {name}, which lacks the label {label}: {value}");
            return Some(UnresolvedReference::warning(cause, "add the label to the Secret"));
        }
        if in_reach.iter().all(|secret| secret.is_a_cluster) {
            let cause = format!("a reference names the Secret {name}, which declares a cluster");
            return Some(UnresolvedReference::warning(cause, "put the value in a Secret of its own"));
        }
        missing_key(name, &reference.key, &in_reach)
    }
}

/// Whether text that reads as `$key` has another use, for which it need not resolve.
fn may_be_meant_otherwise(kind: SourceKind, key: &str, reference: &SecretReference) -> bool {
    let is_variable_of_dex = key == "dex.config" && !reference.key.contains(['.', '-']);
    let may_be_a_password = kind == SourceKind::Secret;
    reference.secret.is_none() && (is_variable_of_dex || may_be_a_password)
}

fn missing_key(name: &str, key: &str, copies: &[&Secret<'_>]) -> Option<UnresolvedReference> {
    // The server or the chart may add these.
    let is_argo_cds_own = placement::home_of(key).is_some_and(|home| home.source == name);
    if is_argo_cds_own || copies.iter().any(|secret| secret.keys.contains(key)) {
        return None;
    }
    let keys = || copies.iter().flat_map(|secret| secret.keys.iter().copied()).take(MAX_PER_RULE);
    let cause = format!("a reference names a key that the Secret {name} lacks");
    // The stock installs ship argocd-secret empty, and people fill it outside Git.
    if keys().next().is_none() {
        let fix = "make sure that something adds the key in the cluster".to_owned();
        return Some(UnresolvedReference { severity: Severity::Note, cause, fix });
    }
    Some(match lint::likely(key, keys()) {
        Some(meant) => {
            UnresolvedReference::warning(cause, format!("refer to the key {meant:?}, or add the key to the Secret"))
        }
        None => UnresolvedReference::warning(
            cause,
            "add the key to the Secret, or write $SECRET:KEY for a key of another Secret",
        ),
    })
}
