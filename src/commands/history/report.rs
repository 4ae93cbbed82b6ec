//! All that `history` found. `-o json` prints it as it is.

use serde::Serialize;

use super::{
    cause::{Explanation, explain},
    stored::{StoredRevision, StoredWorkload},
    timeline::{self, PastRollout},
    undo::{SettingChange, setting_changes},
};
use crate::model::clock::Time;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutHistory {
    /// Such as `deployment/app`.
    pub workload: String,
    pub namespace: String,
    pub revision_history_limit: Option<u64>,
    /// How many rollouts have left no trace.
    pub forgotten: u64,
    /// From the oldest to the newest.
    pub rollouts: Vec<HistoryEntry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    pub revision: Option<u64>,
    pub current: bool,
    /// The name of the ReplicaSet or ControllerRevision.
    pub object: String,
    pub time: Option<Time>,
    /// If the time is not known: the latest that it can have been.
    pub not_after: Option<Time>,
    #[serde(flatten)]
    pub explanation: Explanation,
    /// What an undo to this revision would do to reroll's settings. `None` if there is no such undo.
    pub undo: Option<Vec<SettingChange>>,
}

impl RolloutHistory {
    pub(super) fn new(workload: &StoredWorkload, revisions: &[StoredRevision]) -> Self {
        let rollouts = timeline::rollouts(workload, revisions);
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
                explanation: explain(rollout, earlier),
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
        }
    }
}

/// A rollback writes to its revision, but so does scaling. So the last write is only a limit, as is any later rollout.
fn latest_time(rollout: &PastRollout<'_>, later: &[PastRollout<'_>]) -> Option<Time> {
    later.iter().filter_map(|next| next.time).chain(rollout.revision.last_written).min()
}
