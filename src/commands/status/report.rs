//! Facts → the report on one workload, which is also what `-o json` prints. No I/O.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{
    facts::{Event, Facts, Had},
    pods::Metrics,
    rights::Permission,
};
use crate::{
    decide::rule::Hold,
    model::{clock::Time, last_change::LastChange, notice::Reason},
    policy::Policy,
};

const RECENT: Duration = Duration::from_hours(1);
const MAX_WARNINGS: usize = 5;
/// Replicas share one Event, which the first to see the change posts.
const EVENT_LEAD: Duration = Duration::from_secs(5);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub namespace: String,
    pub workload: String,
    pub state: State,
    pub action: String,
    pub sidecar: bool,
    pub annotated: bool,
    pub watches: Vec<Watch>,
    pub last_change: Option<LastChange>,
    pub pods: Vec<Group>,
    pub invalid_annotations: Vec<String>,
    pub unsupported_annotations: Vec<String>,
    pub service_account: String,
    pub missing_permissions: Vec<Permission>,
    pub warnings: Vec<Warning>,
    /// For each part that could not be had, why not.
    pub unchecked: BTreeMap<&'static str, String>,
}

/// From best to worst. A workload has the worst of its pods' and its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Unwatched,
    NoPods,
    Current,
    Unknown,
    Stale,
    Held,
    Broken,
}

#[derive(Serialize)]
pub struct Watch {
    pub source: String,
    pub keys: String,
}

/// Pods of which the same is true.
#[derive(Serialize)]
pub struct Group {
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

pub fn report(facts: Facts, now: Time) -> Report {
    let Facts { found, pods, events, denied } = facts;
    let mut unchecked = BTreeMap::new();
    let pods = noting_failure(pods, "pods", &mut unchecked);
    let mut events = noting_failure(events, "events", &mut unchecked);
    let missing_permissions = noting_failure(denied, "permissions", &mut unchecked);
    events.sort_by_key(|event| std::cmp::Reverse(event.last_timestamp));

    let (parsed, sidecar, annotated) = (found.policy(), found.has_sidecar(), found.is_annotated());
    let pods = group(pods.into_iter().map(|(pod, metrics)| judge(pod.metadata.name, metrics, &events)));
    let state = if !annotated && !sidecar {
        State::Unwatched
    } else if !sidecar || !parsed.errors.is_empty() || !missing_permissions.is_empty() {
        State::Broken
    } else if unchecked.contains_key("pods") {
        State::Unknown
    } else {
        pods.iter().map(|group| group.state).max().unwrap_or(State::NoPods)
    };
    Report {
        namespace: found.namespace().to_owned(),
        workload: format!("{}/{}", found.kind, found.workload.metadata.name),
        state,
        action: parsed.policy.settings.action.to_string(),
        sidecar,
        annotated,
        watches: watches(&parsed.policy),
        last_change: LastChange::of(&found.workload.template().metadata.annotations),
        warnings: warnings(&events, &pods, now),
        pods,
        invalid_annotations: parsed.errors.iter().map(ToString::to_string).collect(),
        unsupported_annotations: parsed.warnings.iter().map(ToString::to_string).collect(),
        service_account: found.account().to_owned(),
        missing_permissions,
        unchecked,
    }
}

fn noting_failure<T>(had: Had<Vec<T>>, part: &'static str, unchecked: &mut BTreeMap<&'static str, String>) -> Vec<T> {
    had.unwrap_or_else(|cause| {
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

fn judge(name: String, metrics: Had<Metrics>, events: &[Event]) -> Group {
    let plain = |state, detail| Group { names: vec![name], state, since: None, hold: None, detail };
    match metrics {
        Err(cause) => plain(State::Unknown, Some(cause)),
        Ok(Metrics { stale: false, unheard, .. }) if unheard.is_empty() => plain(State::Current, None),
        // A sidecar that sees nothing is never stale.
        Ok(Metrics { stale: false, unheard, .. }) => {
            plain(State::Unknown, Some(format!("the sidecar has not been able to read {}", unheard.join(", "))))
        }
        Ok(Metrics { stale_since: since, held, .. }) => {
            let hold = Hold::NAMED.iter().find(|(_, name)| held.as_deref() == Some(name)).map(|(hold, _)| *hold);
            let (meaning, reason) = hold.map(meaning).unzip();
            let is_about_it = |event: &&Event| {
                reason.flatten().is_some_and(|reason| reason.name() == event.reason)
                    && event.last_timestamp >= since.map(|since| since - EVENT_LEAD)
                    && hold.and_then(setting).is_none_or(|setting| event.message.contains(setting))
            };
            let told = events.iter().find(is_about_it).map(|event| event.message.as_str());
            let state = if held.is_some() { State::Held } else { State::Stale };
            Group { since, hold: held, ..plain(state, told.or(meaning).map(str::to_owned)) }
        }
    }
}

/// What a hold means, for when its Event has expired, and the reason of the Event that says more.
fn meaning(hold: Hold) -> (&'static str, Option<Reason>) {
    let (deferred, blocked) = (Some(Reason::ChangeDeferred), Some(Reason::RolloutBlocked));
    match hold {
        Hold::Debounce => ("waiting for the edits to stop, by reroll/debounce", None),
        Hold::MinInterval => ("the last rollout is too recent, by reroll/min-interval", deferred),
        Hold::Window => ("waiting for reroll/window to open", deferred),
        Hold::Suspended => ("held until reroll/suspend is removed", deferred),
        Hold::RestartLoop => ("backing off, since the config changes after every start", Some(Reason::RestartLoop)),
        Hold::Undone => ("the rollout for this change was undone, and is tried again later", blocked),
        Hold::Paused => ("the Deployment is paused; go on with kubectl rollout resume", blocked),
        Hold::SourceMissing => ("a source or key that the pod needs is missing", Some(Reason::SourceMissing)),
        Hold::Unreachable => ("the sidecar cannot read all that it needs; see its log", Some(Reason::AccessDenied)),
        Hold::ConfigInvalid => ("argocd-cm has errors; see them with reroll check", Some(Reason::ConfigInvalid)),
        Hold::AnnotationInvalid => ("an annotation is invalid", Some(Reason::AnnotationInvalid)),
        Hold::OldTemplate => ("the pod is of an older template, and waits to be replaced", blocked),
        Hold::Immutable => ("the kubelet still serves the old content of an immutable source", blocked),
        Hold::Unrollable => ("reroll cannot roll this pod's owner", blocked),
        Hold::Report => ("nothing is restarted, since reroll/action is report", Some(Reason::ChangeDetected)),
        Hold::Files => ("waiting for the kubelet to refresh the mounted files; reroll/fast-sync hastens that", None),
    }
}

/// These holds share an Event reason, and one change can pass through several. Each Event names its setting.
fn setting(hold: Hold) -> Option<&'static str> {
    use crate::policy::annotations::{MIN_INTERVAL, SUSPEND, WINDOW};
    [(Hold::MinInterval, MIN_INTERVAL), (Hold::Window, WINDOW), (Hold::Suspended, SUSPEND)]
        .into_iter()
        .find_map(|(known, name)| (known == hold).then_some(name))
}

fn group(pods: impl Iterator<Item = Group>) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for pod in pods {
        let is_alike =
            |group: &&mut Group| (group.state, &group.hold, &group.detail) == (pod.state, &pod.hold, &pod.detail);
        match groups.iter_mut().find(is_alike) {
            Some(group) => {
                group.names.extend(pod.names);
                group.since = group.since.into_iter().chain(pod.since).min();
            }
            None => groups.push(pod),
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.state));
    groups
}

/// Where a pod could not be asked, the Events that tell of holds are all there is to go by, so they count too.
fn warnings(events: &[Event], pods: &[Group], now: Time) -> Vec<Warning> {
    let is_blind = pods.is_empty() || pods.iter().any(|group| group.state == State::Unknown);
    let tells_of_a_hold =
        |event: &Event| [Reason::ChangeDeferred, Reason::ChangeDetected].iter().any(|it| it.name() == event.reason);
    let recent = events.iter().filter_map(|event| {
        let time = event.last_timestamp.filter(|time| now.since(*time) <= RECENT)?;
        let is_shown = pods.iter().any(|group| group.detail.as_ref() == Some(&event.message));
        let matters = event.severity == "Warning" || (is_blind && tells_of_a_hold(event));
        (matters && !is_shown).then(|| Warning { time, reason: event.reason.clone(), message: event.message.clone() })
    });
    recent.take(MAX_WARNINGS).collect()
}
