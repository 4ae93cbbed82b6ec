//! argocd-cm as a manifest.

use std::collections::BTreeMap;

use serde_json::Value;

use super::diagnostic::{Diagnostic, MAX_PER_RULE};
use crate::{
    argocd::lint::{self, Finding, Input, Severity},
    manifest::Object,
    yaml::Kind,
};

const NAME: &str = "argocd-cm";

/// By its name or, where kustomize has changed that, by the label that both stock installs give it.
pub fn is_argocd_cm(object: &Object<'_>) -> bool {
    let label = &object.value["metadata"]["labels"]["app.kubernetes.io/name"];
    object.kind == "ConfigMap"
        && object.name().is_some_and(|name| name == NAME || (label == NAME && name.contains(NAME)))
}

/// What the sidecar would find in this ConfigMap, errors first.
pub fn lint_argocd_cm(config_map: &Value) -> Vec<Finding> {
    lint::check(&Input { data: strings(&config_map["data"]), labels: strings(&config_map["metadata"]["labels"]) })
}

/// The API server stores a null as an empty string, and refuses every other type.
pub fn strings(map: &Value) -> BTreeMap<String, String> {
    let entries = map.as_object().into_iter().flatten().filter(|(_, value)| value.is_string() || value.is_null());
    entries.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().to_owned())).collect()
}

pub fn check(object: &Object<'_>) -> Option<Vec<Diagnostic>> {
    if !is_argocd_cm(object) {
        return None;
    }
    let mut found = refused_values(object, &["data"], |_| true);
    found.extend(refused_keys(object, &["data"]));
    found.extend(Diagnostic::of_repeated_keys(object, &["data"]));
    found.extend(lint_argocd_cm(object.value).into_iter().map(|finding| {
        if finding.key != lint::LABELS {
            return Diagnostic::of_finding(object, &["data"], finding);
        }
        let fix = format!("{}; if this file is a patch, check the output of kustomize build instead", finding.fix);
        let placed = Diagnostic::at(object, &["metadata", "labels"], finding.severity);
        Diagnostic { key: Some(finding.key), ..placed }.saying(finding.cause, finding.effect, fix)
    }));
    Some(found)
}

/// A ConfigMap that looks meant as argocd-cm would otherwise be passed over with no word.
pub fn misnamed(object: &Object<'_>) -> Option<Diagnostic> {
    let is_argo_key = |key: &String| {
        ["resource.customizations", "resource.exclusions", "resource.inclusions"]
            .iter()
            .any(|start| key.starts_with(start))
    };
    let has_argo_keys = object.value["data"].as_object()?.keys().any(is_argo_key);
    (object.kind == "ConfigMap" && has_argo_keys && !is_argocd_cm(object)).then(|| {
        Diagnostic::at(object, &["metadata", "name"], Severity::Warning).saying(
            "the ConfigMap has keys of argocd-cm, but another name",
            "Argo CD does not read it, and it was not checked",
            "name it argocd-cm",
        )
    })
}

const REFUSED: &str = "the API server refuses the object";

/// Errors for whatever keeps the node at `path` from being a mapping of strings, among the keys that are `wanted`.
pub fn refused_values(object: &Object<'_>, path: &[&str], wanted: fn(&str) -> bool) -> Vec<Diagnostic> {
    let Some(map) = object.node.get(path) else { return Vec::new() };
    if !matches!(map.kind, Kind::Map(_) | Kind::Null) {
        let cause = format!("must be a mapping, but is {}", map.kind.name());
        return vec![Diagnostic::at(object, path, Severity::Error).saying(
            cause,
            REFUSED,
            "write \"key: value\" lines",
        )];
    }
    let refused = map.entries().iter().filter(|entry| wanted(&entry.key)).filter_map(|entry| {
        let fix = match entry.value.kind {
            Kind::Text { .. } | Kind::Null => return None,
            Kind::List(_) | Kind::Map(_) => "put a | after the colon",
            Kind::Bool(_) | Kind::Integer(_) | Kind::Float(_) => "put the value in quotes",
        };
        let cause = format!("the value must be a string, but is {}", entry.value.kind.name());
        Some(Diagnostic::at(object, &[path, &[&entry.key]].concat(), Severity::Error).saying(cause, REFUSED, fix))
    });
    refused.take(MAX_PER_RULE).collect()
}

/// People try the older key's `group/Kind` and wildcards in a key of their own, which no ConfigMap can have.
pub fn refused_keys(object: &Object<'_>, path: &[&str]) -> Vec<Diagnostic> {
    let entries = object.node.get(path).map_or(&[][..], |node| node.entries());
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let refused = entries.iter().filter(|entry| !entry.key.chars().all(is_allowed)).map(|entry| {
        Diagnostic::at(object, &[path, &[&entry.key]].concat(), Severity::Error).saying(
            "a key may hold only letters, digits, '-', '_' and '.'",
            REFUSED,
            "write group_Kind for group/Kind; wildcards work only inside the key resource.customizations",
        )
    });
    refused.take(MAX_PER_RULE).collect()
}
