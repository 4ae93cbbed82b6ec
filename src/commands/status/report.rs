//! The report on one workload, made from its facts. It is also what `-o json` prints. No I/O.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{
    events::Event, facts::WorkloadFacts, failure::RolloutFailure, holds, metrics::SidecarMetrics,
    permissions::Permission, rollout::Rollout, workload::LiveWorkload,
};
use crate::{
    commands::cluster::Answer,
    model::{clock::Time, last_change::LastChange, notice::Reason},
    policy::{Policy, action::Action, containers::Reach},
};

const MAX_WARNING_AGE: Duration = Duration::from_hours(1);
const MAX_WARNINGS: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub namespace: String,
    pub workload: String,
    pub state: State,
    /// The value of `reroll/action`.
    pub action: String,
    pub containers: Vec<ContainerAction>,
    /// Set if it is unclear which containers the reload in `reroll/action` reaches.
    pub action_warning: Option<String>,
    pub sidecar: bool,
    pub annotated: bool,
    pub watches: Vec<Watch>,
    pub last_change: Option<LastChange>,
    pub pods: Vec<PodGroup>,
    pub failures: Vec<RolloutFailure>,
    pub invalid_annotations: Vec<String>,
    pub unsupported_annotations: Vec<String>,
    pub service_account: String,
    pub missing_permissions: Vec<Permission>,
    pub warnings: Vec<Warning>,
    /// The parts that could not be read, each with the reason.
    pub unchecked: BTreeMap<&'static str, String>,
}

/// From best to worst. A workload has the worst of its own state and its pods' states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Unwatched,
    NoPods,
    Current,
    Unknown,
    Stale,
    Held,
    /// The workload's pods do not come up.
    Failing,
    /// reroll is not set up to do its job.
    Broken,
}

#[derive(Serialize)]
pub struct Watch {
    pub source: String,
    pub keys: String,
}

/// What is done about a change to one container's config.
#[derive(Serialize)]
pub struct ContainerAction {
    pub name: String,
    pub action: String,
    /// For a reload, what is sent: for example `SIGHUP to nginx`.
    pub reload: Option<String>,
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

#[derive(Serialize)]
pub struct Warning {
    pub time: Time,
    pub reason: String,
    pub message: String,
}

impl Report {
    pub fn new(facts: WorkloadFacts, now: Time) -> Self {
        let workload = facts.workload;
        let mut unchecked = BTreeMap::new();
        let pods = or_unchecked(facts.pods, "pods", &mut unchecked);
        let mut events = or_unchecked(facts.events, "events", &mut unchecked);
        let missing_permissions = or_unchecked(facts.missing_permissions, "permissions", &mut unchecked);
        if let Err(cause) = &workload.references {
            unchecked.insert("references", cause.clone());
        }

        events.sort_by_key(|event| Reverse(event.last_timestamp));
        let failures = Rollout { workload: &workload, pods: &pods, events: &events, now }.failures();
        events.retain(Event::is_from_reroll);
        let groups = group(facts.sidecars.into_iter().map(|(name, metrics)| judge(name, metrics, &events, &failures)));

        let parsed = workload.policy();
        let state = if !workload.uses_reroll() {
            State::Unwatched
        } else if !workload.has_sidecar() || !parsed.errors.is_empty() || !missing_permissions.is_empty() {
            State::Broken
        } else if !failures.is_empty() {
            State::Failing
        } else if unchecked.contains_key("pods") {
            State::Unknown
        } else {
            groups.iter().map(|group| group.state).max().unwrap_or(State::NoPods)
        };
        Self {
            namespace: workload.namespace().to_owned(),
            workload: workload.to_string(),
            state,
            action: parsed.policy.settings.action.to_string(),
            containers: container_actions(&workload, &parsed.policy),
            action_warning: parsed.policy.reach_warning().map(|problem| problem.cause),
            sidecar: workload.has_sidecar(),
            annotated: workload.is_annotated(),
            watches: watches(&parsed.policy),
            last_change: LastChange::of(&workload.object.template().metadata.annotations),
            warnings: warnings(&events, &groups, now),
            pods: groups,
            failures,
            invalid_annotations: parsed.errors.iter().map(ToString::to_string).collect(),
            unsupported_annotations: parsed.warnings.iter().map(ToString::to_string).collect(),
            service_account: workload.service_account().to_owned(),
            missing_permissions,
            unchecked,
        }
    }
}

/// The list, or an empty one once the reason for its absence is noted.
fn or_unchecked<T>(list: Answer<Vec<T>>, part: &'static str, unchecked: &mut BTreeMap<&'static str, String>) -> Vec<T> {
    list.unwrap_or_else(|cause| {
        unchecked.insert(part, cause);
        Vec::new()
    })
}

fn watches(policy: &Policy) -> Vec<Watch> {
    let named =
        policy.sources.iter().map(|(source, keys)| Watch { source: source.to_string(), keys: keys.to_string() });
    let matched = policy.patterns.iter().map(|pattern| Watch {
        source: format!("{} matching {}", pattern.kind.resource().unwrap_or_default(), pattern.regex),
        keys: "*".into(),
    });
    named.chain(matched).collect()
}

/// The containers that get a watched source, or that an action is aimed at, in the order of the pod spec.
fn container_actions(workload: &LiveWorkload, policy: &Policy) -> Vec<ContainerAction> {
    let spec = &workload.object.template().spec;
    let mut listed = Vec::new();
    for name in spec.all_containers().map(|container| &container.name) {
        let gets_a_source = policy.watched_uses().any(|found| found.container == *name);
        let is_reached = matches!(&policy.reach, Reach::Only(reached) if reached.contains(name));
        if !gets_a_source && !is_reached && !policy.settings.containers.contains_key(name) {
            continue;
        }
        let action = match policy.actions().of(name) {
            // An init container has exited, so no reload can reach it.
            Action::Reload(_) if spec.runs_once(name) => &Action::Rollout,
            action => action,
        };
        let reload = action.reload().map(ToString::to_string);
        listed.push(ContainerAction { name: name.clone(), action: action.to_string(), reload });
    }
    listed
}

/// The state of one pod, as a group of one.
fn judge(name: String, metrics: Answer<SidecarMetrics>, events: &[Event], failures: &[RolloutFailure]) -> PodGroup {
    let is_failing = failures.iter().any(|failure| failure.pods.contains(&name));
    let pod = PodGroup { names: vec![name], state: State::Unknown, since: None, hold: None, detail: None };
    match metrics {
        Err(cause) => PodGroup { detail: Some(cause), ..pod },
        Ok(SidecarMetrics { stale: true, stale_since: since, hold: Some(hold), .. }) => {
            let detail = holds::explain(&hold, since, events);
            PodGroup { state: State::Held, since, hold: Some(hold), detail, ..pod }
        }
        Ok(SidecarMetrics { stale: true, stale_since: since, .. }) => PodGroup { state: State::Stale, since, ..pod },
        // A sidecar that cannot read a source never sees it change, so "not stale" proves nothing.
        Ok(SidecarMetrics { unread, .. }) if !unread.is_empty() => {
            PodGroup { detail: Some(format!("the sidecar has not been able to read {}", unread.join(", "))), ..pod }
        }
        Ok(_) if is_failing => PodGroup { state: State::Failing, ..pod },
        Ok(_) => PodGroup { state: State::Current, ..pod },
    }
}

/// Merges the pods that are alike, and puts the worst first.
fn group(pods: impl Iterator<Item = PodGroup>) -> Vec<PodGroup> {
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

/// The newest Warnings that the report does not show elsewhere.
/// If a sidecar could not be asked, only its Events can tell of a held change, so those are included too.
fn warnings(events: &[Event], groups: &[PodGroup], now: Time) -> Vec<Warning> {
    let lacks_an_answer = groups.is_empty() || groups.iter().any(|group| group.state == State::Unknown);
    let mut warnings = Vec::new();
    for event in events {
        let Some(time) = event.last_timestamp.filter(|time| now.since(*time) <= MAX_WARNING_AGE) else { continue };
        let is_about_a_hold = event.has_reason(Reason::ChangeDeferred) || event.has_reason(Reason::ChangeDetected);
        let matters = event.is_warning() || (lacks_an_answer && is_about_a_hold);
        let is_shown = groups.iter().any(|group| group.detail.as_ref() == Some(&event.message));
        if matters && !is_shown {
            warnings.push(Warning { time, reason: event.reason.clone(), message: event.message.clone() });
        }
    }
    warnings.truncate(MAX_WARNINGS);
    warnings
}
