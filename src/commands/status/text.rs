//! A report, for people.

use super::{
    report::{Group, Report, State},
    rights::Permission,
};

const MAX_NAMES: usize = 3;

pub fn render(report: &Report) -> String {
    let Report { workload, namespace, .. } = report;
    let mut lines = vec![format!("{workload} in {namespace}: {}", word(report.state))];
    let mut section = |title: &str, entries: Vec<String>| {
        for (index, entry) in entries.iter().enumerate() {
            lines.push(format!("  {:<13}{entry}", if index == 0 { title } else { "" }));
        }
    };
    section("watches", watches(report));
    if report.state != State::Unwatched {
        let inject = format!("reroll inject --image REF MANIFEST | kubectl -n {namespace} apply -f -");
        section("action", vec![report.action.clone()]);
        section("last change", vec![last_change(report)]);
        section("pods", report.pods.iter().flat_map(pods).collect());
        section("sidecar", Vec::from_iter((!report.sidecar).then(|| format!("missing. Add it: {inject}"))));
        section("invalid", invalid(report));
        section("unsupported", report.unsupported_annotations.clone());
        section("permissions", permissions(report, &inject));
        let events = report.warnings.iter().map(|event| format!("{} {}: {}", event.time, event.reason, event.message));
        section("events", events.collect());
        section("not checked", report.unchecked.iter().map(|(part, cause)| format!("{part}: {cause}")).collect());
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// Events, annotations and metrics are written by others, and must not drive the reader's terminal.
pub fn printable(line: &str) -> String {
    line.replace(char::is_control, " ")
}

fn word(state: State) -> &'static str {
    match state {
        State::Unwatched => "not watched",
        State::NoPods => "no pods",
        State::Current => "current",
        State::Unknown => "unknown",
        State::Stale => "stale",
        State::Held => "held",
        State::Broken => "broken",
    }
}

fn watches(report: &Report) -> Vec<String> {
    if report.watches.is_empty() {
        return vec!["nothing. Name sources with reroll/watch, or set reroll/auto".into()];
    }
    report.watches.iter().map(|watch| format!("{}: {}", watch.source, watch.keys)).collect()
}

fn last_change(report: &Report) -> String {
    let Some(change) = &report.last_change else { return "no rollout by reroll is on record".into() };
    format!("{}, for {}", change.time, change.keys.join(", "))
}

fn pods(group: &Group) -> Vec<String> {
    let mut names = group.names.iter().take(MAX_NAMES).cloned().collect::<Vec<_>>();
    names.extend((group.names.len() > MAX_NAMES).then(|| format!("and {} more", group.names.len() - MAX_NAMES)));
    let hold = group.hold.as_ref().map(|hold| format!(" ({hold})")).unwrap_or_default();
    let since = group.since.map(|since| format!(" since {since}")).unwrap_or_default();
    let head = format!("{} {}{hold}{since}: {}", group.names.len(), word(group.state), names.join(", "));
    std::iter::once(head).chain(group.detail.iter().map(|detail| format!("  {detail}"))).collect()
}

fn invalid(report: &Report) -> Vec<String> {
    let mut lines = report.invalid_annotations.clone();
    if !lines.is_empty() {
        lines.push("Running sidecars keep their last good settings, which may differ from those above".into());
    }
    lines
}

fn permissions(report: &Report, inject: &str) -> Vec<String> {
    let account = &report.service_account;
    // Adding the sidecar adds its Role too.
    if !report.sidecar || report.unchecked.contains_key("permissions") {
        return Vec::new();
    }
    if report.missing_permissions.is_empty() {
        return vec![format!("serviceaccount/{account} has all that the sidecar needs")];
    }
    let object = |it: &Permission| it.name.iter().fold(it.resource.clone(), |all, name| format!("{all}/{name}"));
    let by_object = report.missing_permissions.chunk_by(|one, next| object(one) == object(next));
    let lines = by_object.filter_map(|missing| {
        let verbs: Vec<&str> = missing.iter().map(|permission| permission.verb.as_str()).collect();
        Some(format!("serviceaccount/{account} may not {} {}", verbs.join(", "), object(missing.first()?)))
    });
    lines.chain([format!("Grant them: {inject}")]).collect()
}
