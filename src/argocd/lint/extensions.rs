//! The server's proxy extensions. One bad backend keeps all of them from loading.
//!
//! A header can hold a token, so no finding quotes a value.

use super::{
    report::{Consequence, KeyReport},
    shape::{self, GoType},
};
use crate::{
    model::finding::Severity,
    yaml::{Kind, Node},
};

/// `extension.config` lists extensions, and `extension.config.NAME` is the backend of one.
pub fn check(key: &str, value: &str, effect: &'static str, report: &mut KeyReport) {
    let unreadable = Consequence { severity: Severity::Warning, effect };
    let Some(config) = shape::decode(value, &GoType::Map(&GoType::Any), unreadable, report) else { return };
    let is_main = key == "extension.config";
    let list = if is_main { "extensions" } else { "services" };
    let is_missing = !matches!(config.get(&[list]), Some(Node { kind: Kind::List(_) | Kind::Null, .. }));
    if is_missing && !config.entries().is_empty() {
        let effect = if is_main { "the server loads no extension from this key" } else { effect };
        let (cause, fix) = (format!("there is no list of {list}"), format!("start with \"{list}:\""));
        return report.warn(Some(config.line), cause, effect, fix);
    }
    let mut mistakes = Vec::new();
    for item in items(&config, &[list]) {
        if is_main {
            mistakes.extend(extension(item));
        } else {
            mistakes.extend(service(item, items(&config, &[list]).len()));
        }
    }
    for (line, cause, fix) in mistakes {
        report.warn(Some(line), cause, effect, fix);
    }
}

/// Its line, its cause and its fix.
type InvalidExtension = (usize, &'static str, &'static str);

fn extension(extension: &Node) -> Option<InvalidExtension> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let name = extension.get(&["name"]).and_then(Node::as_str).unwrap_or_default();
    if !has(extension, "name") || !(name.starts_with('$') || name.chars().all(is_allowed)) {
        return Some((extension.line, "an extension has no valid name", "use only letters, digits, - and _"));
    }
    let services = items(extension, &["backend", "services"]);
    if services.is_empty() {
        return Some((extension.line, "an extension has no services", "list them under backend.services"));
    }
    services.iter().find_map(|one| service(one, services.len()))
}

/// One of `count` services of a backend.
fn service(service: &Node, count: usize) -> Option<InvalidExtension> {
    let names_a_cluster = service.get(&["cluster"]).is_some_and(|it| has(it, "name") || has(it, "server"));
    if !has(service, "url") {
        return Some((service.line, "a service has no url", "add it"));
    }
    if !names_a_cluster && (count > 1 || has(service, "cluster")) {
        return Some((service.line, "a service names no cluster", "add cluster.name or cluster.server"));
    }
    let header = items(service, &["headers"]).iter().find(|header| !has(header, "name") || !has(header, "value"))?;
    Some((header.line, "a header lacks its name or its value", "give both"))
}

fn items<'a>(record: &'a Node, path: &[&str]) -> &'a [Node] {
    record.get(path).map_or(&[], Node::items)
}

fn has(record: &Node, name: &str) -> bool {
    record.get(&[name]).is_some_and(|value| value.kind != Kind::Null && value.as_str() != Some(""))
}
