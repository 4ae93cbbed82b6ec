//! Takes back a rollout whose edit has been reverted, so that the pods that never left the good config can stay.
//!
//! A new checksum would be a third template, and would replace every pod. The annotations that this pod was made with
//! give its own template again, and Kubernetes then removes only the pods of the failed one.

use std::time::Duration;

use super::{
    assess::Known,
    assessment::{Assessment, Revert},
    memory::Memory,
    outcome::Reversal,
    rule::{self, PodStanding},
};
use crate::{
    model::objects::workload::{Workload, WorkloadKind},
    policy::annotations::{CHECKSUM, LAST_CHANGE},
};

/// Covers the requests that an old pod makes before its patch.
const HEAD_START: Duration = Duration::from_secs(2);

/// A pod takes back only a rollout that it once needed itself. Otherwise a new pod would fight `kubectl rollout undo`.
pub fn note_what_outdates_the_pod(known: Known<'_>, assessment: &Assessment, memory: &mut Memory) {
    let is_rolling_for_it = template_checksum(known) == Some(&assessment.checksum);
    if assessment.standing == PodStanding::Old && assessment.work.rollout.is_some() && is_rolling_for_it {
        memory.outdated_by = Some(assessment.checksum.clone());
    } else if assessment.standing == PodStanding::Current {
        memory.outdated_by = None;
    }
    // If the edit was reverted while nobody looked, no step has seen the pod go from stale to up to date.
    if memory.outdated_by.is_some() && assessment.work.is_empty() {
        memory.baseline.caught_up.get_or_insert(known.now);
    }
}

/// Set if this pod is old only because of an edit that no longer stands.
pub fn consider(known: Known<'_>, assessment: &Assessment, memory: &Memory) -> Option<Revert> {
    let (name, (_, workload)) = (known.owner_chain.followed()?, known.owner_chain.workload()?);
    let (settings, rolled_for) = (&known.in_force.policy.settings, template_checksum(known)?);
    let is_healthy = known.pod.is_ready() && known.pod.metadata.deletion_timestamp.is_none();
    let is_worth_keeping = assessment.standing == PodStanding::Old && assessment.work.is_empty() && is_healthy;
    let is_reverted = memory.outdated_by.as_ref() == Some(rolled_for) && *rolled_for != assessment.checksum;
    let is_allowed = !settings.suspend && !workload.spec.paused && known.fault(assessment).is_none();
    if !(is_worth_keeping && is_reverted && is_allowed && known.owner_chain.differs_only_by_the_stamp()) {
        return None;
    }

    let (ours, theirs) = (&known.pod.metadata.annotations, &workload.template().metadata.annotations);
    let differing = [CHECKSUM, LAST_CHANGE].into_iter().filter(|name| ours.get(*name) != theirs.get(*name));
    let reversal = Reversal {
        workload: name.clone(),
        uid: workload.metadata.uid.clone(),
        generation: workload.metadata.generation,
        annotations: differing.map(|name| (name, ours.get(name).cloned())).collect(),
    };
    let quiet = (memory.baseline.caught_up? + settings.debounce).max(known.now);
    let due = settings.window.as_ref().map_or(quiet, |window| window.next_open(quiet));
    Some(Revert { reversal, due }).filter(|revert| !revert.reversal.annotations.is_empty())
}

/// How much longer a stale pod waits with its patch, so that an old pod can take the last rollout back first.
pub fn courtesy(kind: WorkloadKind, workload: &Workload, rivals: u32) -> Duration {
    let can_be_taken_back = kind != WorkloadKind::Rollout && workload.old_pods() > 0;
    if can_be_taken_back { rule::stagger(rivals, 1.0) + HEAD_START } else { Duration::ZERO }
}

fn template_checksum(known: Known<'_>) -> Option<&String> {
    known.owner_chain.workload()?.1.template().metadata.annotations.get(CHECKSUM)
}
