//! The rules for argocd-rbac-cm. A running server keeps going after a bad edit, but one that starts exits.

use super::{
    report::{Consequence, KeyReport, SERVER, affected, choose, quote},
    shape::{self, TEXTS},
};
use crate::{
    model::finding::{Premise, Severity, Version},
    policy::annotations::likely,
};

const STOPS_SERVER: Consequence = Consequence { severity: Severity::Error, effect: "argocd-server fails at start-up" };

const EFFECTS: [&str; 2] = ["allow", "deny"];
const RESOURCES: [&str; 12] = [
    "accounts",
    "applications",
    "applicationsets",
    "certificates",
    "clusters",
    "exec",
    "extensions",
    "gpgkeys",
    "logs",
    "projects",
    "repositories",
    "write-repositories",
];

pub fn check(key: &str, value: &str, report: &mut KeyReport) {
    report.affects = affected(&[SERVER], &[]);
    match key {
        "scopes" => drop(shape::decode(value, &TEXTS, STOPS_SERVER, report)),
        "policy.matchMode" if !matches!(value, "" | "glob" | "regex") => {
            let cause = format!("unknown mode {}", quote(value));
            report.warn(None, cause, "the default, glob, applies", choose(value, &["glob", "regex"]));
        }
        _ if key.starts_with("policy.") && key.strip_suffix(".csv").is_some() => {
            for (index, line) in value.split('\n').enumerate() {
                policy_line(line.trim(), index + 1, report);
            }
        }
        _ => {}
    }
}

fn policy_line(line: &str, number: usize, report: &mut KeyReport) {
    if line.is_empty() || line.starts_with('#') {
        return;
    }
    let fields = read_fields(line);
    if let Some(["p", _, resource, _, _, effect]) = fields.as_deref() {
        return permission(resource, effect, number, report);
    }
    let (problem, fix) = match fields.and_then(|fields| Some((*fields.first()?, fields.len()))) {
        None => ("has a stray quote".to_owned(), "put quotes around a whole field, or remove them"),
        Some(("p", count)) => {
            (format!("needs 6 fields, but has {count}"), "write p, SUBJECT, RESOURCE, ACTION, OBJECT, allow")
        }
        Some(("g", count)) if count != 3 => (format!("needs 3 fields, but has {count}"), "write g, SUBJECT, ROLE"),
        // The other names in Argo CD's model are accepted, and have no effect.
        Some(("g" | "r" | "e" | "m", _)) => return,
        Some(_) => {
            ("starts with neither p nor g".to_owned(), "start it with \"p,\" or \"g,\", or with # for a comment")
        }
    };
    let stopped = affected(&[SERVER], &[Premise::Since(Version(2, 8))]);
    report.stop(stopped, Some(number), format!("the line {} {problem}", quote(line)), fix);
}

/// The mistakes with which a well-formed line matches nothing.
fn permission(resource: &str, effect: &str, number: usize, report: &mut KeyReport) {
    const NO_EFFECT: &str = "the line allows nothing and denies nothing";
    if !EFFECTS.contains(&effect) {
        let cause = format!("the last field is {}, and must be exactly allow or deny", quote(effect));
        report.warn(Some(number), cause, NO_EFFECT, "correct it; a comment needs a line of its own");
    }
    // Any other name may be a pattern, or a resource of a newer Argo CD.
    let is_plain = resource.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    if let Some(meant) = likely(resource, &RESOURCES).filter(|meant| is_plain && *meant != resource) {
        report.warn(
            Some(number),
            format!("unknown resource {}", quote(resource)),
            NO_EFFECT,
            format!("write {meant:?}"),
        );
    }
}

/// The fields, as Go's CSV reader finds them. `None` if it refuses the line.
///
/// CSV libraries for Rust accept a stray quote, which is the very mistake to find.
fn read_fields(line: &str) -> Option<Vec<&str>> {
    let (first, mut rest) = split_field(line)?;
    let mut fields = vec![first];
    while !rest.is_empty() {
        let (field, after) = split_field(rest.strip_prefix(',')?.trim_start())?;
        fields.push(field);
        rest = after;
    }
    Some(fields)
}

/// A field without its quotes, and all that follows it.
fn split_field(text: &str) -> Option<(&str, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (field, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
        return (!field.contains('"')).then_some((field, rest));
    };
    let mut end = quoted.find('"')?;
    // Two quotes in a row stand for one.
    while quoted[end + 1..].starts_with('"') {
        end += 2 + quoted[end + 2..].find('"')?;
    }
    Some((&quoted[..end], &quoted[end + 1..]))
}
