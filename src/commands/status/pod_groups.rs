//! The state of each pod, with the pods that are alike taken together. No I/O.

use std::{cmp::Reverse, time::Duration};

use serde::Serialize;

use super::{events::Event, facts::WorkloadFacts, failure::RolloutFailure, gap::Reading, holds, pods::LivePod};
use crate::{
    decide::{rule::Hold, status::ConfigStatus},
    model::clock::Time,
};

/// A healthy watch hears from the API server at least every 80 s. The rest allows for clocks that differ.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);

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
    pub hold: Option<Hold>,
    pub detail: Option<String>,
}

/// `events` are reroll's, newest first.
pub fn group_pods(facts: &WorkloadFacts, events: &[Event], failures: &[RolloutFailure], now: Time) -> Vec<PodGroup> {
    merge(facts.sidecars.iter().map(|(name, status)| judge(name, status, facts, events, failures, now)))
}

/// The state of one pod, as a group of one.
fn judge(
    name: &String,
    status: &Reading<ConfigStatus>,
    facts: &WorkloadFacts,
    events: &[Event],
    failures: &[RolloutFailure],
    now: Time,
) -> PodGroup {
    let is_failing = failures.iter().any(|failure| failure.pods.contains(name));
    let is_starting = !is_failing && facts.pod(name).is_some_and(LivePod::is_starting);
    let pod = |state, detail| PodGroup { names: vec![name.clone()], state, since: None, hold: None, detail };
    match status {
        Ok(ConfigStatus { stale_since: since @ Some(_), hold, .. }) => {
            let (state, detail) = match *hold {
                Some(Hold::OldTemplate) if failures.is_empty() && facts.workload.replaces(name) => {
                    (State::Rolling, Some(describe_replacement(name, facts)))
                }
                Some(Hold::Turn) => (State::Rolling, Some(holds::explain(Hold::Turn, None, &[]))),
                // The workload's failure has the whole story.
                Some(Hold::Halted) => (State::Held, Some(holds::explain(Hold::Halted, None, &[]))),
                Some(hold) => (State::Held, Some(holds::explain(hold, *since, events))),
                None => (State::Stale, None),
            };
            PodGroup { since: *since, hold: *hold, ..pod(state, detail) }
        }
        _ if is_starting => pod(State::Rolling, Some("the pod is starting".to_owned())),
        Err(gap) => pod(State::Unknown, Some(gap.cause.clone())),
        // A sidecar that cannot read a source never sees it change, so "not stale" proves nothing.
        Ok(status) if let Some(blindness) = blindness(status, now) => pod(State::Unknown, Some(blindness)),
        Ok(_) if is_failing => pod(State::Failing, None),
        // Its failure is not the workload's, since a rollout is replacing it.
        Ok(_) if facts.pod(name).is_some_and(|pod| facts.rollout(now).has_a_problem(pod)) => {
            pod(State::Rolling, Some(describe_replacement(name, facts)))
        }
        Ok(ConfigStatus { doubt: Some(doubt), .. }) => pod(State::Unknown, Some(doubt.to_string())),
        Ok(_) => pod(State::Current, None),
    }
}

/// Set if reroll cannot see some changes. It says which, and the likely cause.
fn blindness(status: &ConfigStatus, now: Time) -> Option<String> {
    const CAUSES: &str = "A NetworkPolicy or a service mesh probably blocks its way to the API server, or its Role \
        is missing; see its log";
    let (mut unread, mut silent) = (Vec::new(), Vec::new());
    for (name, object) in &status.objects {
        match object.heard.filter(|_| !object.is_refused) {
            None => unread.push(name.as_str()),
            Some(heard) if heard + LONGEST_SILENCE < now => silent.push(name.as_str()),
            Some(_) => {}
        }
    }
    if unread.contains(&"pod") {
        Some(format!("the sidecar has not been able to read its pod. {CAUSES}"))
    } else if !unread.is_empty() {
        Some(format!("reroll has not been able to read {}", unread.join(", ")))
    } else if silent.contains(&"pod") {
        Some(format!("the sidecar has lost touch with the cluster. {CAUSES}"))
    } else if let Some(object) = silent.first() {
        Some(format!("the sidecar can no longer read {object}; see its log"))
    } else {
        (!status.is_judged).then(|| "reroll has yet to read all that the pod uses".to_owned())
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
