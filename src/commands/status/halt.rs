//! Recognises a reload under `reroll/max-parallel` that has stopped at a failed replica. No I/O.

use super::{
    events::Event,
    facts::WorkloadFacts,
    failure::{FailureReason, RolloutFailure},
    holds,
};
use crate::decide::{rule::Hold, status::ConfigStatus};

/// `events` are reroll's, newest first.
pub fn halted_reload(facts: &WorkloadFacts, events: &[Event]) -> Option<RolloutFailure> {
    if !is_halted(facts) {
        return None;
    }
    // Only the replica that failed knows why, and it tells that in an Event. The Event may have expired.
    let since = facts.answers().filter_map(|(_, status)| status.stale_since.or(status.last_reload)).min();
    let (detail, advice) = match holds::event_about(Hold::Halted, since, events) {
        Some(event) => (event.message.clone(), Vec::new()),
        None => (
            "a replica failed in its turn to reload. Those that have not reloaded keep the old config".to_owned(),
            vec!["Fix or revert the config. That replica gets the edit first, and then the others follow".to_owned()],
        ),
    };
    Some(RolloutFailure { reason: FailureReason::ReloadHalted, pods: Vec::new(), detail, advice, tried: None })
}

fn is_halted(facts: &WorkloadFacts) -> bool {
    let is_any_held_by = |hold: Hold| facts.answers().any(|(_, status)| status.hold == Some(hold));
    // A further edit or a rollout may be the fix.
    if is_any_held_by(Hold::Debounce) || is_any_held_by(Hold::Turn) || facts.workload.is_replacing_pods() {
        return false;
    }
    // If the last replica fails, none is left to be held. The Lease alone is no proof, since a failure stays on it
    // for a while after its pod is gone.
    let shows_the_failure = |(name, status): (&str, &ConfigStatus)| {
        let is_refusing = status.stale_since.is_some() && status.hold.is_none();
        let is_down = status.last_reload.is_some() && facts.pod(name).is_some_and(|pod| !pod.is_ready());
        status.reloads_halted == Some(true) && (is_refusing || is_down)
    };
    is_any_held_by(Hold::Halted) || facts.answers().any(shows_the_failure)
}
