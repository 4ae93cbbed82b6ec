//! Explains why a stale pod is waiting.

use std::time::Duration;

use super::events::Event;
use crate::{
    decide::rule::Hold,
    model::{clock::Time, notice::Reason},
};

/// Replicas share one Event. The first to see a change posts it, which may be a little before this pod sees it.
const EVENT_LEAD: Duration = Duration::from_secs(5);

/// The message of the newest Event about this hold, or else what the hold means in general.
///
/// `events` are reroll's, newest first.
pub fn explain(hold: Hold, stale_since: Option<Time>, events: &[Event]) -> String {
    event_about(hold, stale_since, events).map_or_else(|| meaning(hold).to_owned(), |event| event.message.clone())
}

/// The newest Event about this hold that is not older than the change.
pub fn event_about(hold: Hold, stale_since: Option<Time>, events: &[Event]) -> Option<&Event> {
    let is_about_this_hold = |event: &&Event| match event.hold() {
        Some(named) => named == hold.name(),
        None => cause_of(hold).is_some_and(|reason| event.has_reason(reason)),
    };
    let is_about_this_change = |event: &&Event| event.last_timestamp >= stale_since.map(|since| since - EVENT_LEAD);
    events.iter().filter(is_about_this_change).find(is_about_this_hold)
}

/// These holds have no Event of their own, since the one about their cause says it all.
fn cause_of(hold: Hold) -> Option<Reason> {
    match hold {
        Hold::SourceMissing => Some(Reason::SourceMissing),
        Hold::Unreachable => Some(Reason::AccessDenied),
        Hold::ConfigInvalid => Some(Reason::ConfigInvalid),
        Hold::AnnotationInvalid => Some(Reason::AnnotationInvalid),
        _ => None,
    }
}

fn meaning(hold: Hold) -> &'static str {
    match hold {
        Hold::Debounce => "waiting until there are no more edits for reroll/debounce",
        Hold::MinInterval => "waiting until reroll/min-interval has passed since the last rollout",
        Hold::Window => "waiting for reroll/window to open",
        Hold::Suspended => "held until reroll/suspend is removed",
        Hold::RestartLoop => "waiting longer each time, because the config changes after every start",
        Hold::Undone => "the rollout for this change was undone; reroll tries again later",
        Hold::Paused => "the Deployment is paused; continue with kubectl rollout resume",
        Hold::SourceMissing => "a source or key that the pod needs is missing",
        Hold::Unreachable => "the sidecar cannot read everything that it needs; see its log",
        Hold::ConfigInvalid => "the new config has errors; see them with reroll check",
        Hold::AnnotationInvalid => "an annotation is invalid",
        Hold::OldTemplate => "the pod has an older template, and is waiting to be replaced",
        Hold::Immutable => "the kubelet still serves the old content of an immutable source",
        Hold::Unrollable => "reroll cannot roll this pod's owner",
        Hold::Report => "nothing is restarted, because the action is report",
        Hold::Dependency => "waiting until Redis has restarted with the new password",
        Hold::Refreshing => "the Applications that the change concerns are being refreshed",
        Hold::Syncing => "waiting for running syncs to finish, for at most reroll/sync-timeout",
        Hold::Turn => {
            "waiting for its turn to reload or to be evicted, once the pods before it are Ready and have settled"
        }
        Hold::Halted => "another replica failed with this config, so this one keeps the old config",
        Hold::Group => "waiting for its turn in reroll/group",
        Hold::GroupHalted => "another workload in its reroll/group has failed",
        Hold::Aborted => "the Rollout's canary was aborted, so the stable pods keep the old config",
        Hold::Capacity => "waiting until fewer rollouts are in progress than the controller's --max-rollouts",
        Hold::DisruptionBudget => "waiting until the PodDisruptionBudget allows its eviction",
        Hold::Files => "waiting for the kubelet to update the mounted files; reroll/fast-sync makes that faster",
    }
}
