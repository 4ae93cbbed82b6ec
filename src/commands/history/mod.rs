//! `reroll history`: a workload's past rollouts, and what an undo to each would do to reroll's settings.
//!
//! This file reads the cluster and makes the report. [`revisions`] works out the order and the cause of the rollouts,
//! and [`config`] what each changed in the pinned config. [`timeline`] puts many workloads and their Events in order.

mod config;
mod revisions;
#[cfg(test)]
mod tests;
pub mod timeline;

use std::collections::BTreeSet;

use kube::core::params::ListParams;
use serde::Serialize;
use serde_json::Value;

use self::{
    config::{ConfigChange, PinnedConfig},
    revisions::{
        Explanation, PastRollout, RevisionCause, StoredRevision, StoredWorkload, explain_rollout, past_rollouts,
    },
};
use super::cluster::{self, Answer, ClusterChoice, WorkloadArgument, collection, connect, explain, get_workload};
use crate::commands::terminal::{self, printable};
use crate::{
    model::{
        clock::Time,
        meta::Annotations,
        source::SourceKind,
        wording::{list, shortened},
    },
    policy::annotations::{PIN, is_safe_to_show, is_setting},
    workload::WorkloadKind,
};

/// `with_values` asks for the differences in the values of pinned ConfigMaps.
pub async fn history(choice: &ClusterChoice, argument: &WorkloadArgument, with_values: bool) -> Answer<RolloutHistory> {
    let connection = connect(choice).await?;
    let namespace = connection.namespace()?;
    let kind = argument.kind;
    // serde's errors quote the value that they could not read, which may be a password in the template.
    let unreadable = |_| format!("the API server's answer for {kind}/{} is not a {}", argument.name, kind.kind());
    let json = get_workload(&connection.api, &namespace, argument).await?;
    let workload = StoredWorkload::read(kind, &json).map_err(unreadable)?;

    let resource = kind.revision_kind().resource();
    let revisions = collection("/apis/apps/v1", Some(&namespace), resource);
    let params = ListParams::default().labels(&workload.selector);
    let listed =
        cluster::list(&connection.api, &revisions, params, |json: Value| StoredRevision::read(&workload, &json)).await;
    let revisions = listed.map_err(|error| explain(&error, &format!("list {resource} in namespace {namespace}")))?;
    let mut history = RolloutHistory::new(&workload, &revisions);

    let mut pinned = PinnedConfig::default();
    let may_pin_secrets = settings(&workload.metadata.annotations, &workload.template.annotations).contains_key(PIN);
    for kind in [SourceKind::ConfigMap].into_iter().chain(may_pin_secrets.then_some(SourceKind::Secret)) {
        if let Err(error) = pinned.read(&connection.api, &namespace, kind, &workload.metadata).await {
            let cause =
                explain(&error, &format!("list {} in namespace {namespace}", kind.resource().unwrap_or_default()));
            if with_values && kind == SourceKind::ConfigMap {
                return Err(cause);
            }
            history.unread.push(cause);
        }
    }
    let rollouts = past_rollouts(&workload, &revisions);
    for ([before, after], entry) in rollouts.array_windows().zip(history.rollouts.iter_mut().skip(1)) {
        entry.config = pinned.changes(&before.revision.metadata, &after.revision.metadata, with_values);
    }
    match timeline::list_outcomes(&connection.api, Some(&namespace), Some(&workload.metadata.uid)).await {
        Ok(outcomes) => history.events = timeline::merge(&mut history, outcomes),
        Err(cause) => history.unread.push(cause),
    }
    Ok(history)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutHistory {
    /// Such as `deployment/app`.
    pub workload: String,
    pub namespace: String,
    revision_history_limit: Option<u64>,
    /// How many rollouts have left no trace.
    pub forgotten: u64,
    /// From the oldest to the newest.
    rollouts: Vec<HistoryEntry>,
    /// What left no revision, as far as Events still show it.
    events: Vec<timeline::Happening>,
    /// Why some pinned config or Events may not be shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HistoryEntry {
    revision: Option<u64>,
    current: bool,
    /// The name of the ReplicaSet or ControllerRevision.
    object: String,
    time: Option<Time>,
    /// If the time is not known: the latest that it can have been.
    not_after: Option<Time>,
    #[serde(flatten)]
    explanation: Explanation,
    /// Who went back to an earlier template, if anything shows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<Undoer>,
    /// How its pinned config differs from that of the rollout before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    config: Vec<ConfigChange>,
    /// What an undo to this revision would do to reroll's settings. `None` if there is no such undo.
    undo: Option<Vec<SettingChange>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Undoer {
    Reroll,
    /// A person, or a tool such as Argo CD.
    Other,
}

impl RolloutHistory {
    fn new(workload: &StoredWorkload, revisions: &[StoredRevision]) -> Self {
        let rollouts = past_rollouts(workload, revisions);
        let mut entries = Vec::new();
        for (index, rollout) in rollouts.iter().enumerate() {
            let (earlier, later) = (&rollouts[..index], &rollouts[index + 1..]);
            let can_undo_to = rollout.has_latest_number() && !later.is_empty();
            entries.push(HistoryEntry {
                revision: rollout.number,
                current: later.is_empty(),
                object: rollout.revision.metadata.name.clone(),
                time: rollout.time,
                not_after: if rollout.time.is_none() { latest_time(rollout, later) } else { None },
                explanation: explain_rollout(rollout, earlier),
                by: None,
                config: Vec::new(),
                undo: can_undo_to.then(|| setting_changes(workload, rollout.revision)),
            });
        }
        let newest = rollouts.last().and_then(|rollout| rollout.number).unwrap_or_default();
        Self {
            workload: format!("{}/{}", workload.kind, workload.metadata.name),
            namespace: workload.metadata.namespace.clone().unwrap_or_default(),
            revision_history_limit: workload.history_limit,
            forgotten: newest.saturating_sub(rollouts.len() as u64),
            rollouts: entries,
            events: Vec::new(),
            unread: Vec::new(),
        }
    }
}

/// A rollback writes to its revision, but so does scaling. So the last write is only a limit, as is any later rollout.
fn latest_time(rollout: &PastRollout<'_>, later: &[PastRollout<'_>]) -> Option<Time> {
    later.iter().filter_map(|next| next.time).chain(rollout.revision.last_written).min()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum UndoEffect {
    Restores,
    Changes,
    Erases,
}

#[derive(Debug, PartialEq, Serialize)]
struct SettingChange {
    setting: String,
    effect: UndoEffect,
    /// The value after the undo, if there is one and it is safe to show.
    value: Option<String>,
}

/// What `kubectl rollout undo` would do to reroll's settings.
///
/// It restores the pod template. On a Deployment it also replaces the Deployment's own annotations with the copy on the
/// ReplicaSet. That copy never loses an annotation, so it can even hold one that was removed before the next rollout.
fn setting_changes(workload: &StoredWorkload, target: &StoredRevision) -> Vec<SettingChange> {
    let now = settings(&workload.metadata.annotations, &workload.template.annotations);
    let kept = if workload.kind == WorkloadKind::Deployment { &target.metadata } else { &workload.metadata };
    let after = settings(&kept.annotations, &target.template.annotations);
    let mut changes = Vec::new();
    for name in now.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let effect = match (now.get(name), after.get(name)) {
            (old, new) if old == new => continue,
            (None, _) => UndoEffect::Restores,
            (_, None) => UndoEffect::Erases,
            _ => UndoEffect::Changes,
        };
        let value = after.get(name).filter(|_| is_safe_to_show(name)).cloned();
        changes.push(SettingChange { setting: name.clone(), effect, value });
    }
    changes
}

/// As for the sidecar, the workload's annotations win over the template's.
fn settings(workload: &Annotations, template: &Annotations) -> Annotations {
    let ours = template.iter().chain(workload).filter(|(name, _)| is_setting(name));
    ours.map(|(name, value)| (name.clone(), value.trim().to_owned())).collect()
}

/// In bytes, for one list or one value. `-o json` has it all.
const MAX_TEXT: usize = 200;

pub fn render(history: &RolloutHistory) -> String {
    let mut lines = table(&history.rollouts);
    lines.push(String::new());
    lines.extend(history.events.iter().map(|it| format!("{}  {}", it.time, it.detail)));
    lines.extend((!history.events.is_empty()).then(String::new));
    lines.extend(history.rollouts.iter().flat_map(diffs));
    lines.extend(undo_warnings(&history.rollouts));
    lines.extend(history.unread.iter().map(|cause| format!("This may be incomplete: {cause}.")));
    if history.forgotten > 0 {
        // A StatefulSet or DaemonSet that goes back to a template also loses a record, since it reuses the revision.
        let is_reached = |limit: &u64| history.rollouts.len() as u64 > *limit;
        let limit = history
            .revision_history_limit
            .filter(is_reached)
            .map(|limit| format!(" (revisionHistoryLimit is {limit})"));
        let (count, limit) = (history.forgotten, limit.unwrap_or_default());
        lines.push(format!("Kubernetes has no record of {count} of the rollouts{limit}."));
    }
    lines.push(timeline::HOW_LONG.into());
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn table(entries: &[HistoryEntry]) -> Vec<String> {
    if entries.is_empty() {
        return vec!["The workload has no revision yet.".into()];
    }
    let mut rows = vec![["REVISION", "WHEN", "CAUSE"].map(str::to_owned)];
    for entry in entries {
        let mut reasons = reasons(entry).into_iter().chain(entry.config.iter().map(describe_config));
        rows.push([revision_label(entry), when(entry), reasons.next().unwrap_or_default()]);
        rows.extend(reasons.map(|reason| [String::new(), String::new(), reason]));
    }
    terminal::table(&rows).lines().map(str::to_owned).collect()
}

fn describe_config(ConfigChange { source, keys, .. }: &ConfigChange) -> String {
    let keys = if keys.is_empty() { String::new() } else { format!(": {}", list(keys, ", ", MAX_TEXT)) };
    format!("pinned {source} changed{keys}")
}

fn diffs(entry: &HistoryEntry) -> Vec<String> {
    let mut lines = Vec::new();
    for (source, diff) in entry.config.iter().filter_map(|change| Some((&change.source, change.diff.as_ref()?))) {
        lines.push(format!("Revision {}, {source}:", revision_label(entry)));
        lines.extend(diff.lines().map(str::to_owned).chain([String::new()]));
    }
    lines
}

fn revision_label(entry: &HistoryEntry) -> String {
    let number = entry.revision.map_or("?".into(), |number| number.to_string());
    if entry.current { format!("{number} (current)") } else { number }
}

fn when(entry: &HistoryEntry) -> String {
    match (entry.time, entry.not_after) {
        (Some(time), _) => time.to_string(),
        (None, Some(limit)) => format!("by {limit}"),
        (None, None) => "unknown".into(),
    }
}

/// The cause, and then a line for each further detail.
fn reasons(HistoryEntry { explanation, by, .. }: &HistoryEntry) -> Vec<String> {
    let Explanation { cause, keys, managers, changes, .. } = explanation;
    let probably = if explanation.certain { "" } else { "probably " };
    let changed = (!changes.is_empty()).then(|| format!("changed: {}", list(changes, ", ", MAX_TEXT)));
    let mut lines = Vec::from_iter(match cause {
        RevisionCause::Created => Some("created".into()),
        RevisionCause::Reroll if keys.is_empty() => Some(format!("{probably}reroll")),
        RevisionCause::Reroll => Some(format!("{probably}reroll, for {}", list(keys, ", ", MAX_TEXT))),
        RevisionCause::Restart => Some(format!("{probably}kubectl rollout restart, or reroll restart")),
        RevisionCause::Template => changed.is_none().then(|| "changed: the Pod template".into()),
        RevisionCause::Rollback => {
            let template =
                explanation.back_to.map_or("an earlier template".into(), |it| format!("the template of revision {it}"));
            let by = match by {
                Some(Undoer::Reroll) => "by reroll's own revert",
                Some(Undoer::Other) => "by a person or a deploy tool",
                None => "and no Event is left to show by whom",
            };
            Some(format!("back to {template}, {by}"))
        }
        RevisionCause::Unknown => Some("unknown: the revision before it is gone".into()),
    });
    if !managers.is_empty() {
        lines.push(format!("written by {}", list(managers, ", ", MAX_TEXT)));
    }
    lines.extend(changed);
    lines.extend(explanation.change_cause.iter().map(|text| format!("change-cause: {}", shortened(text, MAX_TEXT))));
    lines
}

/// Revisions in a row for which an undo does the same share one warning.
fn undo_warnings(entries: &[HistoryEntry]) -> Vec<String> {
    let targets: Vec<_> = entries.iter().filter_map(|entry| entry.revision.zip(entry.undo.as_ref())).collect();
    let mut lines = Vec::new();
    for alike in targets.chunk_by(|(_, one), (_, next)| one == next) {
        let Some((_, changes)) = alike.first().filter(|(_, changes)| !changes.is_empty()) else { continue };
        let numbers: Vec<String> = alike.iter().map(|(number, _)| number.to_string()).collect();
        lines.push(format!("Warning: kubectl rollout undo to revision {} would", numbers.join(" or ")));
        lines.extend(changes.iter().map(|change| format!("  {}", describe_change(change))));
        lines.push(String::new());
    }
    lines
}

fn describe_change(SettingChange { setting, effect, value }: &SettingChange) -> String {
    let value = value.as_ref().map(|value| format!("{:?}", shortened(value, MAX_TEXT)));
    match (effect, value) {
        (UndoEffect::Restores, Some(value)) => format!("bring back {setting}: {value}"),
        (UndoEffect::Restores, None) => format!("bring back {setting}"),
        (UndoEffect::Changes, Some(value)) => format!("change {setting} to {value}"),
        (UndoEffect::Changes, None) => format!("change {setting}"),
        (UndoEffect::Erases, _) => format!("erase {setting}"),
    }
}
