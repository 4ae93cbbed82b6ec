//! The state of each pod, with the pods that are alike taken together. No I/O.

use std::cmp::Reverse;

use serde::Serialize;

use super::{
    events::Event, facts::WorkloadFacts, failure::RolloutFailure, gap::Reading, holds, metrics::SidecarMetrics,
    pods::LivePod,
};
use crate::{decide::rule::Hold, model::clock::Time};

/// From best to worst. A workload has the worst of its own state and its pods' states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Unwatched,
    NoPods,
    Current,
    Unknown,
    /// The pod is being started or replaced, or waits for its turn to reload. Nothing is wrong.
    Rolling,
    Stale,
    Held,
    /// The workload's pods do not come up.
    Failing,
    /// reroll is not set up to do its job.
    Broken,
}

/// Pods that have the same state, for the same reason.
#[derive(Serialize)]
pub struct PodGroup {
    pub names: Vec<String>,
    pub state: State,
    pub since: Option<Time>,
    /// As in the metric `reroll_held`.
    pub hold: Option<String>,
    pub detail: Option<String>,
}

/// `events` are reroll's, newest first.
pub fn group_pods(facts: &WorkloadFacts, events: &[Event], failures: &[RolloutFailure], now: Time) -> Vec<PodGroup> {
    merge(facts.sidecars.iter().map(|(name, metrics)| judge(name, metrics, facts, events, failures, now)))
}

/// The state of one pod, as a group of one.
fn judge(
    name: &String,
    metrics: &Reading<SidecarMetrics>,
    facts: &WorkloadFacts,
    events: &[Event],
    failures: &[RolloutFailure],
    now: Time,
) -> PodGroup {
    let is_failing = failures.iter().any(|failure| failure.pods.contains(name));
    let is_starting = !is_failing && facts.pod(name).is_some_and(LivePod::is_starting);
    let pod = |state, detail| PodGroup { names: vec![name.clone()], state, since: None, hold: None, detail };
    match metrics {
        Ok(SidecarMetrics { stale: true, stale_since, hold, .. }) => {
            let is_old = hold.as_deref() == Some(Hold::OldTemplate.name());
            let (state, detail) = match hold {
                Some(_) if is_old && failures.is_empty() && facts.workload.replaces(name) => {
                    (State::Rolling, Some(describe_replacement(name, facts)))
                }
                Some(hold) if hold == Hold::Turn.name() => (State::Rolling, holds::explain(hold, None, &[])),
                // The workload's failure has the whole story.
                Some(hold) if hold == Hold::Halted.name() => (State::Held, holds::explain(hold, None, &[])),
                Some(hold) => (State::Held, holds::explain(hold, *stale_since, events)),
                None => (State::Stale, None),
            };
            PodGroup { since: *stale_since, hold: hold.clone(), ..pod(state, detail) }
        }
        _ if is_starting => pod(State::Rolling, Some("the pod is starting".to_owned())),
        Err(gap) => pod(State::Unknown, Some(gap.cause.clone())),
        // A sidecar that cannot read a source never sees it change, so "not stale" proves nothing.
        Ok(metrics) if let Some(blindness) = metrics.blindness(now) => pod(State::Unknown, Some(blindness)),
        Ok(_) if is_failing => pod(State::Failing, None),
        Ok(_) => pod(State::Current, None),
    }
}

/// A pod that is not Ready may only be slow, so it is no failure before the progress deadline.
fn describe_replacement(name: &str, facts: &WorkloadFacts) -> String {
    if facts.workload.is_ordered() && facts.pod(name).is_some_and(|pod| !pod.is_ready()) {
        let kubectl = facts.workload.kubectl();
        return format!("the rollout waits until it is Ready. If it will not be: {kubectl} delete pod {name}");
    }
    "the rollout is under way, and will replace the pod".to_owned()
}

/// Merges the pods that are alike, and puts the worst first.
fn merge(pods: impl Iterator<Item = PodGroup>) -> Vec<PodGroup> {
    let mut groups: Vec<PodGroup> = Vec::new();
    for pod in pods {
        let is_alike =
            |group: &&mut PodGroup| group.state == pod.state && group.hold == pod.hold && group.detail == pod.detail;
        match groups.iter_mut().find(is_alike) {
            Some(group) => {
                group.names.extend(pod.names);
                group.since = [group.since, pod.since].into_iter().flatten().min();
            }
            None => groups.push(pod),
        }
    }
    groups.sort_by_key(|group| Reverse(group.state));
    groups
}
