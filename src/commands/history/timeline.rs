//! Puts a workload's rollouts in order. One stored revision stands for several rollouts if it was used again.

use std::time::Duration;

use super::stored::{StoredRevision, StoredWorkload};
use crate::model::clock::Time;

/// How long a new workload may take to adopt the revisions that an orphaning delete left behind.
const ADOPTION: Duration = Duration::from_mins(1);

/// One time that the workload switched to a template.
#[derive(Clone, Copy)]
pub struct PastRollout<'a> {
    pub revision: &'a StoredRevision,
    /// `None` if Kubernetes has overwritten it, and the numbers around it do not give it away.
    pub number: Option<u64>,
    /// `None` if Kubernetes does not keep it.
    pub time: Option<Time>,
    /// Whether the workload had this template before.
    pub is_return: bool,
}

impl<'a> PastRollout<'a> {
    fn first(revision: &'a StoredRevision, number: Option<u64>) -> Self {
        Self { revision, number, time: Some(revision.created), is_return: false }
    }

    /// Whether no other rollout came between the two.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.number.zip(earlier.number).is_some_and(|(number, earlier)| number.checked_sub(earlier) == Some(1))
    }

    /// Whether the revision still has this number, so that `kubectl rollout undo --to-revision` finds it.
    pub fn has_latest_number(&self) -> bool {
        self.number == Some(self.revision.number)
    }
}

/// From the oldest to the newest.
pub fn rollouts<'a>(workload: &StoredWorkload, revisions: &'a [StoredRevision]) -> Vec<PastRollout<'a>> {
    if workload.kind.has_replica_sets() {
        of_replica_sets(revisions)
    } else {
        of_controller_revisions(workload, revisions)
    }
}

/// A ReplicaSet keeps all its numbers, but only the time of the first.
fn of_replica_sets(revisions: &[StoredRevision]) -> Vec<PastRollout<'_>> {
    let mut rollouts = Vec::new();
    for revision in revisions {
        let mut numbers = revision.earlier_numbers.iter().copied().chain([revision.number]);
        rollouts.push(PastRollout::first(revision, numbers.next()));
        rollouts.extend(numbers.map(|number| PastRollout {
            revision,
            number: Some(number),
            time: None,
            is_return: true,
        }));
    }
    rollouts.sort_by_key(|rollout| rollout.number);
    rollouts
}

/// A ControllerRevision keeps only its last number, but the times of both its first and its last use.
fn of_controller_revisions<'a>(workload: &StoredWorkload, revisions: &'a [StoredRevision]) -> Vec<PastRollout<'a>> {
    let mut rollouts = Vec::new();
    let mut first_uses = Vec::new();
    for revision in revisions {
        let time = renumbered_at(workload, revision);
        let is_out_of_order =
            revisions.iter().any(|other| other.number < revision.number && other.created > revision.created);
        if time.is_some() || is_out_of_order {
            rollouts.push(PastRollout { revision, number: Some(revision.number), time, is_return: true });
            first_uses.push(PastRollout::first(revision, None));
        } else {
            rollouts.push(PastRollout::first(revision, Some(revision.number)));
        }
    }
    rollouts.sort_by_key(|rollout| rollout.number);
    for first in first_uses {
        let is_later = |other: &PastRollout<'_>| other.time > first.time || other.number == Some(first.revision.number);
        let place = rollouts.iter().position(is_later).unwrap_or_default();
        rollouts.insert(place, first);
    }
    fill_in_numbers(&mut rollouts);
    rollouts
}

/// The controller writes to a ControllerRevision that exists only to renumber it or to adopt it.
fn renumbered_at(workload: &StoredWorkload, revision: &StoredRevision) -> Option<Time> {
    let workload_created = workload.metadata.creation_timestamp.unwrap_or_default();
    let is_adopted = revision.created < workload_created;
    let untouched_until = if is_adopted { workload_created + ADOPTION } else { revision.created };
    revision.last_written.filter(|written| *written > untouched_until)
}

/// Numbers each run of unnumbered rollouts that exactly fills the gap between the numbers around it.
fn fill_in_numbers(rollouts: &mut [PastRollout<'_>]) {
    let mut previous = 0;
    for run in rollouts.split_inclusive_mut(|rollout| rollout.number.is_some()) {
        let Some(next) = run.last().and_then(|rollout| rollout.number) else { return };
        if next.checked_sub(previous) == Some(run.len() as u64) {
            for (rollout, number) in run.iter_mut().zip(previous + 1..=next) {
                rollout.number = Some(number);
            }
        }
        previous = next;
    }
}
