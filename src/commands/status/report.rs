//! The report on one workload, made from its facts. It is also what `-o json` prints. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;

use super::{
    events::Event,
    facts::WorkloadFacts,
    failure::RolloutFailure,
    gap::Reading,
    halt::halted_reload,
    permissions::Permission,
    pod_groups::{PodGroup, State, group_pods},
    pods::LivePod,
    workload::LiveWorkload,
};
use crate::{
    decide::status::ConfigStatus,
    model::{clock::Time, last_change::LastChange, notice::Reason, source::Source},
    policy::{Policy, action::Action, containers::Reach, watched::Watched},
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
    /// `NAMESPACE/NAME` of the controller's pod, if that serves it.
    pub controller: Option<String>,
    pub controller_version: Option<String>,
    /// If nothing serves it: the leaders of the controllers that do not have its namespace in their scope.
    pub other_controllers: Vec<String>,
    pub annotated: bool,
    pub suspended: bool,
    pub watches: Vec<Watch>,
    /// Those of the sources on the command line that it watches.
    pub depends_on: Vec<Watch>,
    pub last_change: Option<LastChange>,
    /// The latest reload in place in any of its pods.
    pub last_reload: Option<Time>,
    /// One for each active pod.
    pub sidecars: Vec<Sidecar>,
    pub pods: Vec<PodGroup>,
    pub failures: Vec<RolloutFailure>,
    pub invalid_annotations: Vec<String>,
    pub unsupported_annotations: Vec<String>,
    /// The watched sources that reroll cannot read, for a reason that does not pass by itself.
    pub refused_sources: BTreeSet<String>,
    pub service_account: String,
    pub missing_permissions: Vec<Permission>,
    pub warnings: Vec<Warning>,
    /// The parts that could not be read, each with the reason.
    pub unchecked: BTreeMap<&'static str, String>,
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sidecar {
    pub pod: String,
    /// `None` if it could not be asked, or if the pod has no sidecar.
    pub version: Option<String>,
    pub last_reload: Option<Time>,
}

#[derive(Serialize)]
pub struct Warning {
    pub time: Time,
    pub reason: String,
    pub message: String,
}

impl Report {
    /// `asked_for` are the sources on the command line.
    pub fn new(facts: &WorkloadFacts, asked_for: &[Source], now: Time) -> Self {
        let workload = &facts.workload;
        let unchecked = unchecked(facts);
        let missing_permissions = facts.missing_permissions.clone().unwrap_or_default();
        let events: Vec<Event> =
            facts.events.iter().flatten().filter(|event| event.is_from_reroll()).cloned().collect();
        let mut failures = facts.rollout(now).failures();
        failures.extend(halted_reload(facts, &events));
        let groups = group_pods(facts, &events, &failures, now);

        let parsed = workload.policy();
        let is_served = workload.has_sidecar() || workload.controller.is_some();
        let objects = facts.answers().flat_map(|(_, status)| &status.objects);
        let refused_sources: BTreeSet<String> =
            objects.filter(|(_, object)| object.is_refused).map(|(name, _)| name.clone()).collect();
        let is_set_up = parsed.errors.is_empty() && missing_permissions.is_empty() && refused_sources.is_empty();
        let state = if !workload.uses_reroll() {
            State::Unwatched
        } else if !is_served || !is_set_up {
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
            containers: container_actions(workload, &parsed.policy),
            action_warning: parsed.policy.reach_warning().map(|problem| problem.cause),
            sidecar: workload.has_sidecar(),
            controller: workload.controller().map(|controller| controller.pod.clone()),
            controller_version: facts
                .answers()
                .find(|(pod, _)| !has_a_sidecar(facts, pod))
                .map(|(_, it)| it.version.clone()),
            other_controllers: workload.other_controllers.clone(),
            suspended: parsed.policy.settings.suspend,
            refused_sources,
            annotated: workload.is_annotated(),
            watches: watches(&parsed.policy),
            depends_on: workload.watches_among(asked_for).iter().map(|(source, keys)| watch(source, keys)).collect(),
            last_change: workload.last_change(),
            last_reload: facts.answers().filter_map(|(_, status)| status.last_reload).max(),
            sidecars: facts.sidecars.iter().map(|(pod, status)| sidecar(facts, pod, status)).collect(),
            warnings: warnings(&events, &groups, &failures, now),
            pods: groups,
            failures,
            invalid_annotations: parsed.errors.iter().map(ToString::to_string).collect(),
            unsupported_annotations: parsed.warnings.iter().map(ToString::to_string).collect(),
            service_account: workload.service_account().to_owned(),
            missing_permissions,
            unchecked,
        }
    }

    pub fn sidecar_versions(&self) -> Vec<&str> {
        let versions: BTreeSet<&str> = self.sidecars.iter().filter_map(|sidecar| sidecar.version.as_deref()).collect();
        versions.into_iter().collect()
    }

    /// Whether nothing serves it.
    pub fn lacks_a_sidecar(&self) -> bool {
        !self.sidecar && self.controller.is_none() && !self.unchecked.contains_key("controller")
    }

    /// The main reason for its state, in a few words.
    pub fn note(&self) -> Option<String> {
        match self.state {
            State::Broken if !self.other_controllers.is_empty() => {
                Some("it has no sidecar, and its namespace is outside the controller's scope".to_owned())
            }
            State::Broken if self.lacks_a_sidecar() => Some("the sidecar is missing".to_owned()),
            State::Broken => {
                let missing = self.missing_permissions.first();
                let missing = missing.map(|it| format!("the sidecar may not {} {}", it.verb.name(), it.object()));
                let refused = self.refused_sources.first().map(|source| format!("reroll cannot read {source}"));
                self.invalid_annotations.first().cloned().or(missing).or(refused)
            }
            State::Failing => self.failures.first().map(|failure| failure.detail.clone()),
            State::Held => self.pods.first()?.hold.map(|hold| hold.name().to_owned()),
            _ => {
                let detail = self.unchecked.get("pods").or_else(|| self.pods.first()?.detail.as_ref());
                detail.cloned().or(self.suspended.then(|| "suspended".to_owned()))
            }
        }
    }
}

fn unchecked(facts: &WorkloadFacts) -> BTreeMap<&'static str, String> {
    let parts = [
        ("pods", facts.pods.as_ref().err()),
        ("events", facts.events.as_ref().err()),
        ("permissions", facts.missing_permissions.as_ref().err()),
        ("controller", facts.workload.controller.as_ref().and_then(|controller| controller.as_ref().err())),
        ("references", facts.workload.references.as_ref().err()),
    ];
    parts.into_iter().filter_map(|(part, gap)| Some((part, gap?.cause.clone()))).collect()
}

fn has_a_sidecar(facts: &WorkloadFacts, pod: &str) -> bool {
    facts.workload.controller.is_none() || facts.pod(pod).is_some_and(LivePod::has_sidecar)
}

fn sidecar(facts: &WorkloadFacts, pod: &str, status: &Reading<ConfigStatus>) -> Sidecar {
    let status = status.as_ref().ok().filter(|_| has_a_sidecar(facts, pod));
    Sidecar {
        pod: pod.to_owned(),
        version: status.map(|status| status.version.clone()),
        last_reload: status.and_then(|status| status.last_reload),
    }
}

fn watch(source: &Source, keys: &Watched) -> Watch {
    Watch { source: source.to_string(), keys: keys.to_string() }
}

fn watches(policy: &Policy) -> Vec<Watch> {
    let named = policy.sources.iter().map(|(source, keys)| watch(source, keys));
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

/// The newest Warnings that the report does not show elsewhere.
/// If a sidecar could not be asked, only its Events can tell of a held change, so those are included too.
fn warnings(events: &[Event], groups: &[PodGroup], failures: &[RolloutFailure], now: Time) -> Vec<Warning> {
    let lacks_an_answer = groups.is_empty() || groups.iter().any(|group| group.state == State::Unknown);
    let mut warnings = Vec::new();
    for event in events {
        let Some(time) = event.last_timestamp.filter(|time| now.since(*time) <= MAX_WARNING_AGE) else { continue };
        let is_about_a_hold = event.has_reason(Reason::ChangeDeferred) || event.has_reason(Reason::ChangeDetected);
        let matters = event.is_warning() || (lacks_an_answer && is_about_a_hold);
        let is_shown = groups.iter().any(|group| group.detail.as_ref() == Some(&event.message))
            || failures.iter().any(|failure| failure.detail == event.message);
        if matters && !is_shown {
            warnings.push(Warning { time, reason: event.reason.clone(), message: event.message.clone() });
        }
    }
    warnings.truncate(MAX_WARNINGS);
    warnings
}
