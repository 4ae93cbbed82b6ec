//! Renders a history for people.

use super::{
    cause::{Explanation, RevisionCause},
    report::{HistoryEntry, RolloutHistory},
    undo::{SettingChange, UndoEffect},
};
use crate::{
    commands::cluster::printable,
    model::wording::{list, shortened},
};

/// In bytes, for one list or one value. `-o json` has it all.
const MAX_TEXT: usize = 200;

pub fn render(history: &RolloutHistory) -> String {
    let mut lines = table(&history.rollouts);
    lines.push(String::new());
    lines.extend(undo_warnings(&history.rollouts));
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
    lines.push("Reloads in place leave no revision, so they are not listed.".into());
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn table(entries: &[HistoryEntry]) -> Vec<String> {
    if entries.is_empty() {
        return vec!["The workload has no revision yet.".into()];
    }
    let mut rows = vec![("REVISION".to_owned(), "WHEN".to_owned(), "CAUSE".to_owned())];
    for entry in entries {
        let mut reasons = reasons(&entry.explanation).into_iter();
        rows.push((revision(entry), when(entry), reasons.next().unwrap_or_default()));
        rows.extend(reasons.map(|reason| (String::new(), String::new(), reason)));
    }
    let first = rows.iter().map(|(revision, ..)| revision.len()).max().unwrap_or_default();
    let second = rows.iter().map(|(_, when, _)| when.len()).max().unwrap_or_default();
    rows.iter().map(|(revision, when, reason)| format!("{revision:first$}  {when:second$}  {reason}")).collect()
}

fn revision(entry: &HistoryEntry) -> String {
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
fn reasons(explanation: &Explanation) -> Vec<String> {
    let Explanation { cause, keys, managers, changes, .. } = explanation;
    let probably = if explanation.certain { "" } else { "probably " };
    let changed = (!changes.is_empty()).then(|| format!("changed: {}", list(changes, ", ", MAX_TEXT)));
    let mut lines = Vec::from_iter(match cause {
        RevisionCause::Created => Some("created".into()),
        RevisionCause::Reroll if keys.is_empty() => Some(format!("{probably}reroll")),
        RevisionCause::Reroll => Some(format!("{probably}reroll, for {}", list(keys, ", ", MAX_TEXT))),
        RevisionCause::Restart => Some(format!("{probably}kubectl rollout restart")),
        RevisionCause::Template => changed.is_none().then(|| "changed: the Pod template".into()),
        RevisionCause::Rollback => Some(match explanation.back_to {
            Some(number) => format!("back to the template of revision {number}"),
            None => "back to an earlier template".into(),
        }),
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
        lines.extend(changes.iter().map(|change| format!("  {}", effect(change))));
        lines.push(String::new());
    }
    lines
}

fn effect(SettingChange { setting, effect, value }: &SettingChange) -> String {
    let value = value.as_ref().map(|value| format!("{:?}", shortened(value, MAX_TEXT)));
    match (effect, value) {
        (UndoEffect::Restores, Some(value)) => format!("bring back {setting}: {value}"),
        (UndoEffect::Restores, None) => format!("bring back {setting}"),
        (UndoEffect::Changes, Some(value)) => format!("change {setting} to {value}"),
        (UndoEffect::Changes, None) => format!("change {setting}"),
        (UndoEffect::Erases, _) => format!("erase {setting}"),
    }
}
