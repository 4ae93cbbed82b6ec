//! Mistakes in a mapping of strings, such as a ConfigMap's data or a workload's annotations.

use super::diagnostic::{Diagnostic, MAX_PER_RULE};
use crate::{
    manifest::ManifestObject,
    model::finding::Severity,
    yaml::{Entry, Kind, Node},
};

pub const REFUSED: &str = "the API server refuses the object";

/// Errors for whatever keeps the node at `path` from being a mapping of strings, among the keys that are `wanted`.
pub fn refused_values(object: &ManifestObject<'_>, path: &[&str], wanted: fn(&str) -> bool) -> Vec<Diagnostic> {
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

/// Errors for keys that no ConfigMap can have. The usual ones hold `group/Kind` or a wildcard.
pub fn refused_keys(object: &ManifestObject<'_>, path: &[&str]) -> Vec<Diagnostic> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let refused = entries(object, path).iter().filter(|entry| !entry.key.chars().all(is_allowed)).map(|entry| {
        Diagnostic::at(object, &[path, &[&entry.key]].concat(), Severity::Error).saying(
            "a key may hold only letters, digits, '-', '_' and '.'",
            REFUSED,
            "write group_Kind for group/Kind; wildcards work only inside the key resource.customizations",
        )
    });
    refused.take(MAX_PER_RULE).collect()
}

/// A warning for each key that the mapping at `path` gives twice.
pub fn repeated_keys(object: &ManifestObject<'_>, path: &[&str]) -> Vec<Diagnostic> {
    let repeated = entries(object, path).iter().filter_map(|entry| {
        let first_line = object.document.file_line(entry.replaces?);
        Some(Diagnostic::at(object, &[path, &[&entry.key]].concat(), Severity::Warning).saying(
            format!("the key is also given on line {first_line}"),
            "only the last value reaches Argo CD",
            "join the two",
        ))
    });
    repeated.take(MAX_PER_RULE).collect()
}

fn entries<'a>(object: &ManifestObject<'a>, path: &[&str]) -> &'a [Entry] {
    object.node.get(path).map(Node::entries).unwrap_or_default()
}
