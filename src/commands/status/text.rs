//! Renders reports for people: one in full, or many as a table with one line for each.

use super::{
    report::{ConfigState, PodGroup, Report, Setting, SourcePin, WITHOUT_JOBS},
    rollout::RolloutFailure,
    suspensions::Freeze,
};
use crate::{
    commands::terminal::{printable, table},
    model::{clock::Time, wording},
    policy::{
        defaults::Level,
        rights::{GETTING_PATCH, LEASES, Verb},
    },
};

const MAX_NAMES: usize = 3;

pub fn render_report(report: &Report) -> String {
    let mut lines = vec![format!("{} in {}: {}", report.workload, report.namespace, word(report.state))];
    let mut section = |title: &str, entries: Vec<String>| {
        for (index, entry) in entries.iter().enumerate() {
            lines.push(format!("  {:<13}{entry}", if index == 0 { title } else { "" }));
        }
    };
    section("suspended", report.suspension.iter().map(|it| format!("changes are held {it}")).collect());
    section("dry run", Vec::from_iter(report.dry_run.then(|| "the controller delivers no change".to_owned())));
    section("watches", watches(report));
    if report.state != ConfigState::Unwatched {
        section("action", actions(report));
        section("pinned", report.pins.iter().filter(|pin| pin.not_pinned.is_none()).map(pinned).collect());
        let not_pinned = |pin: &SourcePin| Some(format!("{}: {}", pin.source, pin.not_pinned.as_ref()?));
        section("not pinned", report.pins.iter().filter_map(not_pinned).collect());
        section("settings", settings(report));
        section("delivered by", Vec::from_iter(report.delivered_by.clone()));
        section("last change", vec![last_change(report)]);
        section("last reload", report.last_reload.iter().map(ToString::to_string).collect());
        section("pods", report.pods.iter().flat_map(pods).collect());
        section("failing", report.failures.iter().flat_map(failure).collect());
        section(if report.controller.is_some() { "controller" } else { "sidecar" }, sidecar(report));
        section("invalid", invalid(report));
        let refused =
            report.refused_sources.iter().map(|it| format!("reroll cannot read {it}, so it misses its changes"));
        section("unreadable", refused.collect());
        section("unsupported", report.unsupported_annotations.clone());
        section("left behind", report.left_behind.clone());
        section("permissions", permissions(report));
        let events = report.warnings.iter().map(|event| format!("{} {}: {}", event.time, event.reason, event.message));
        section("events", events.collect());
        section("not checked", report.unchecked.iter().map(|(part, cause)| format!("{part}: {cause}")).collect());
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// Ends with an empty line, unless there is nothing to say. Of the `reports`, it names those with a suspension of their own.
pub fn render_suspensions(freezes: &[Freeze], reports: &[Report]) -> String {
    let own = reports.iter().filter_map(|report| {
        let suspension = report.suspension.as_ref().filter(|suspension| suspension.level == Level::Workload)?;
        Some(format!("{} in {} is suspended{}.", report.workload, report.namespace, suspension.terms()))
    });
    let text: String = freezes.iter().map(ToString::to_string).chain(own).map(|it| printable(&it) + "\n").collect();
    if text.is_empty() { text } else { text + "\n" }
}

/// Left out if all are the workload's own.
fn settings(report: &Report) -> Vec<String> {
    let describe = |Setting { name, value, from }: &Setting| {
        let value = value.as_ref().map(|value| format!(": {}", wording::shortened(value, NOTE_BYTES)));
        format!("{name}{}, from the {from}", value.unwrap_or_default())
    };
    let inherits = report.settings.iter().any(|setting| setting.from != Level::Workload);
    report.settings.iter().filter(|_| inherits).map(describe).collect()
}

pub fn word(state: ConfigState) -> &'static str {
    match state {
        ConfigState::Unwatched => "not watched",
        ConfigState::NoPods => "no pods",
        ConfigState::Current => "current",
        ConfigState::Unknown => "unknown",
        ConfigState::Rolling => "rolling",
        ConfigState::Stale => "stale",
        ConfigState::Held => "held",
        ConfigState::Failing => "failing",
        ConfigState::Broken => "broken",
    }
}

fn inject_command(report: &Report) -> String {
    format!("reroll inject --image REF MANIFEST | kubectl -n {} apply -f -", report.namespace)
}

fn watches(report: &Report) -> Vec<String> {
    if report.watches.is_empty() {
        return vec!["nothing. Name sources with reroll/watch, or set reroll/auto".into()];
    }
    // A source that only a name pattern brings in is not among the watches.
    let by_pattern = report.depends_on.iter().filter(|asked| report.watches.iter().all(|it| it.source != asked.source));
    report.watches.iter().chain(by_pattern).map(|watch| format!("{}: {}", watch.source, watch.keys)).collect()
}

fn pinned(SourcePin { source, unpinned_pods, .. }: &SourcePin) -> String {
    if unpinned_pods.is_empty() {
        return source.clone();
    }
    format!("{source}, except in these pods, which started on the live config: {}", first_few(unpinned_pods))
}

/// Names the pods only if their versions differ.
fn sidecar(report: &Report) -> Vec<String> {
    if !report.other_controllers.is_empty() {
        let (leaders, namespace) = (first_few(&report.other_controllers), &report.namespace);
        return vec![
            format!("none, and namespace {namespace} is outside the scope of the controller {leaders}"),
            format!("Add it to that scope, or add the sidecar: {}", inject_command(report)),
        ];
    }
    if report.lacks_a_sidecar() {
        let or_else = "If a controller serves it, say where that runs with --controller-namespace".to_owned();
        return vec![format!("missing. Add it: {}", inject_command(report)), or_else];
    }
    let versions = report.sidecar_versions();
    if let Some(pod) = &report.controller {
        return vec![
            report.controller_version.as_ref().map_or(pod.clone(), |version| format!("{pod}, version {version}")),
        ];
    }
    let describe = |version: &&str| {
        let having = report.sidecars.iter().filter(|sidecar| sidecar.version.as_deref() == Some(version));
        let pods: Vec<String> = having.map(|sidecar| sidecar.pod.clone()).collect();
        if versions.len() == 1 {
            format!("version {version}")
        } else {
            format!("version {version}: {}", first_few(&pods))
        }
    };
    versions.iter().map(describe).collect()
}

/// Lists the containers too, unless there is only one and it has the workload's action.
fn actions(report: &Report) -> Vec<String> {
    let mut lines = vec![report.action.clone()];
    if report.containers.len() > 1 || report.containers.iter().any(|container| container.action != report.action) {
        for container in &report.containers {
            let reload = container.reload.as_ref().map(|reload| format!(" ({reload})")).unwrap_or_default();
            lines.push(format!("  container {}: {}{reload}", container.name, container.action));
        }
    }
    lines.extend(report.action_warning.iter().map(|warning| format!("Warning: {warning}")));
    lines
}

fn last_change(report: &Report) -> String {
    let Some(change) = &report.last_change else { return "no rollout by reroll is on record".into() };
    let writers =
        if change.managers.is_empty() { String::new() } else { format!(", written by {}", change.managers.join(", ")) };
    let job = report.last_job.as_ref().map(|job| format!(", by job/{job}")).unwrap_or_default();
    format!("{}, for {}{writers}{job}", change.time, change.keys.join(", "))
}

fn first_few(names: &[String]) -> String {
    if names.len() <= MAX_NAMES {
        return names.join(", ");
    }
    format!("{}, and {} more", names[..MAX_NAMES].join(", "), names.len() - MAX_NAMES)
}

fn pods(group: &PodGroup) -> Vec<String> {
    let hold = group
        .hold
        .filter(|_| group.state == ConfigState::Held)
        .map(|hold| format!(" ({})", hold.name()))
        .unwrap_or_default();
    let since = group.since.map(|since| format!(" since {since}")).unwrap_or_default();
    let mut lines =
        vec![format!("{} {}{hold}{since}: {}", group.names.len(), word(group.state), first_few(&group.names))];
    if let Some(detail) = &group.detail {
        lines.push(format!("  {detail}"));
    }
    lines
}

fn failure(failure: &RolloutFailure) -> Vec<String> {
    let mut lines = if failure.pods.is_empty() {
        vec![failure.detail.clone()]
    } else {
        vec![format!("{}: {}", first_few(&failure.pods), failure.detail)]
    };
    lines.extend(failure.advice.iter().map(|step| format!("  {step}")));
    lines
}

fn invalid(report: &Report) -> Vec<String> {
    let mut lines = report.invalid_annotations.clone();
    if !lines.is_empty() {
        lines.push("reroll keeps the last valid settings, which may differ from those shown above".into());
    }
    lines
}

fn permissions(report: &Report) -> Vec<String> {
    if report.lacks_jobs {
        return vec![WITHOUT_JOBS.to_owned()];
    }
    // The command that adds a missing sidecar also adds its Role.
    if !report.sidecar || report.unchecked.contains_key("permissions") {
        return Vec::new();
    }
    let account = format!("serviceaccount/{}", report.service_account);
    if report.missing_permissions.is_empty() {
        return vec![format!("{account} has all that the sidecar needs")];
    }
    let mut lines = Vec::new();
    for missing in report.missing_permissions.chunk_by(|one, next| one.object() == next.object()) {
        let verbs: Vec<&str> = missing.iter().map(|permission| permission.verb.name()).collect();
        lines.push(format!("{account} may not {} {}", verbs.join(", "), missing[0].object()));
    }
    lines.push(format!("Grant them: {}", inject_command(report)));
    if report.missing_permissions.iter().any(|missing| missing.verb == Verb::Patch && missing.group != LEASES) {
        lines.push(GETTING_PATCH.to_owned());
    }
    lines
}

const NOTE_BYTES: usize = 80;

/// A column is left out if it would say nothing: the namespace within one namespace, and the keys if no source was named.
pub fn render_table(reports: &[Report], has_namespaces: bool, now: Time) -> String {
    let column = |title: &str, cell: &dyn Fn(&Report) -> String| -> Vec<String> {
        [title.to_owned()].into_iter().chain(reports.iter().map(cell)).collect()
    };
    let mut columns = Vec::new();
    if has_namespaces {
        columns.push(column("NAMESPACE", &|report| report.namespace.clone()));
    }
    columns.extend([
        column("WORKLOAD", &|report| report.workload.clone()),
        column("STATE", &|report| word(report.state).to_owned()),
        column("CURRENT", &current_pods),
        column("ACTION", &|report| report.action.clone()),
        column("SIDECAR", &|report| or_dash(report.sidecar_versions().join(","))),
        column("LAST ROLLOUT", &|report| age(report.last_change.as_ref().map(|change| change.time), now)),
        column("LAST RELOAD", &|report| age(report.last_reload, now)),
    ]);
    if reports.iter().any(|report| !report.depends_on.is_empty()) {
        columns.push(column("WATCHES", &watched_keys));
    }
    columns.push(column("NOTE", &|report| wording::shortened(&report.note().unwrap_or_default(), NOTE_BYTES)));

    let row = |index| columns.iter().filter_map(|cells| cells.get(index).cloned()).collect::<Vec<_>>();
    table(&(0..=reports.len()).map(row).collect::<Vec<_>>())
}

fn or_dash(cell: String) -> String {
    if cell.is_empty() { "-".to_owned() } else { cell }
}

fn current_pods(report: &Report) -> String {
    let current = report.pods.iter().filter(|group| group.state == ConfigState::Current);
    let current: usize = current.map(|group| group.names.len()).sum();
    format!("{current}/{}", report.sidecars.len())
}

fn watched_keys(report: &Report) -> String {
    let watches = report.depends_on.iter().map(|watch| format!("{}: {}", watch.source, watch.keys));
    or_dash(wording::shortened(&watches.collect::<Vec<_>>().join("; "), NOTE_BYTES))
}

/// In the largest unit of which there are at least two.
fn age(time: Option<Time>, now: Time) -> String {
    let Some(time) = time else { return "-".to_owned() };
    let seconds = now.since(time).as_secs();
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit} ago", seconds / length)
}
