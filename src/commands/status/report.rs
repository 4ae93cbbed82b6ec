//! The report on one workload, made from its facts. It is also what `-o json` prints. No I/O.
//!
//! It has the state of each pod, with the pods that are alike taken together, and says why a stale pod is waiting.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;

use super::{
    ReadResult,
    gather::{Permission, WorkloadFacts},
    objects::{LiveWorkload, WorkloadEvent},
    rollout::{FailureReason, RolloutFailure},
};
use crate::{
    decide::{hold::Hold, status::ConfigStatus},
    model::{clock::Time, notice::Reason, pod::Pod, source::Source, stamp::LastChange},
    policy::{
        Policy,
        action::Action,
        annotations::is_safe_to_show,
        containers::Reach,
        defaults::{Level, SUSPENSION, Suspension},
        peers,
        pinning::NotPinned,
        uses,
        watched::Watched,
    },
    workload::{Job, RolloutVerb},
};

const MAX_WARNING_AGE: Duration = Duration::from_hours(1);
const MAX_WARNINGS: usize = 5;
pub const WITHOUT_JOBS: &str =
    "a change starts no Job. That needs the controller, with permissions.jobs set in its chart";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is a field of the JSON")]
pub struct Report {
    pub namespace: String,
    pub workload: String,
    pub state: ConfigState,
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
    /// Set if another tool delivers its config, so that reroll starts no rollout.
    pub delivered_by: Option<String>,
    pub annotated: bool,
    pub suspended: bool,
    pub suspension: Option<Suspension>,
    /// The controller runs with `--dry-run`.
    pub dry_run: bool,
    pub settings: Vec<Setting>,
    pub watches: Vec<WatchedSource>,
    /// Empty unless a controller pins.
    pub pins: Vec<SourcePin>,
    /// Those of the sources on the command line that it watches.
    pub depends_on: Vec<WatchedSource>,
    pub last_change: Option<LastChange>,
    /// The Job that a CronJob got for that change.
    pub last_job: Option<String>,
    /// It is a CronJob, and no controller may start the Jobs that it asks for.
    pub lacks_jobs: bool,
    /// The latest reload in place in any of its pods.
    pub last_reload: Option<Time>,
    /// One for each active pod.
    pub sidecars: Vec<SidecarReport>,
    pub pods: Vec<PodGroup>,
    pub failures: Vec<RolloutFailure>,
    pub invalid_annotations: Vec<String>,
    pub unsupported_annotations: Vec<String>,
    /// What another reloader has left that keeps the workload from rolling.
    pub left_behind: Vec<String>,
    /// The watched sources that reroll cannot read, for a reason that does not pass by itself.
    pub refused_sources: BTreeSet<String>,
    pub service_account: String,
    pub missing_permissions: Vec<Permission>,
    pub warnings: Vec<Warning>,
    /// The parts that could not be read, each with the reason.
    pub unchecked: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
pub struct Setting {
    pub name: String,
    /// `None` if it may hold a token.
    pub value: Option<String>,
    pub from: Level,
}

#[derive(Serialize)]
pub struct WatchedSource {
    pub source: String,
    pub keys: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourcePin {
    pub source: String,
    /// Why it is not pinned. `None` if it is.
    pub not_pinned: Option<String>,
    /// The pods that take a pinned source directly, and not through a copy.
    pub unpinned_pods: Vec<String>,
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
pub struct SidecarReport {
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
        let events: Vec<WorkloadEvent> =
            facts.events.iter().flatten().filter(|event| event.is_from_reroll()).cloned().collect();
        let mut failures = facts.rollout(now).failures();
        failures.extend(halted_reload(facts, &events, now));
        failures.extend(facts.last_job().and_then(|job| failed_job(job, workload)));
        let groups = group_pods(facts, &events, &failures, now);

        let parsed = workload.policy();
        let is_served = workload.has_sidecar() || workload.controller.is_some();
        let objects = facts.answers().flat_map(|(_, status)| &status.objects);
        let refused_sources: BTreeSet<String> =
            objects.filter(|(_, object)| object.is_refused).map(|(name, _)| name.clone()).collect();
        let invalid_annotations: Vec<String> = parsed.errors.iter().map(ToString::to_string).collect();
        let lacks_jobs = workload.lacks_its_jobs();
        let is_allowed = missing_permissions.is_empty() && refused_sources.is_empty() && !lacks_jobs;
        let is_set_up = invalid_annotations.is_empty() && is_allowed;
        let state = if !workload.uses_reroll() {
            ConfigState::Unwatched
        } else if !is_served || !is_set_up {
            ConfigState::Broken
        } else if !failures.is_empty() {
            ConfigState::Failing
        } else if unchecked.contains_key("pods") {
            ConfigState::Unknown
        } else {
            groups.iter().map(|group| group.state).max().unwrap_or(ConfigState::NoPods)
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
            delivered_by: workload.object.flagger_canary().map(|canary| format!("Flagger, through {}", canary.title())),
            suspended: parsed.policy.settings.is_suspended(),
            suspension: parsed.policy.settings.suspension.clone(),
            dry_run: workload.controller().is_some_and(|controller| controller.served.rules.is_a_dry_run),
            settings: settings(workload),
            refused_sources,
            annotated: workload.is_annotated(),
            watches: watches(&parsed.policy),
            pins: pins(facts),
            depends_on: workload.watches_among(asked_for).iter().map(|(source, keys)| watch(source, keys)).collect(),
            last_change: facts.last_job().and_then(Job::change).or(workload.object.last_change()),
            last_job: facts.last_job().map(|job| job.metadata.name.clone()),
            lacks_jobs,
            last_reload: facts.answers().filter_map(|(_, status)| status.last_reload).max(),
            sidecars: facts.sidecars.iter().map(|(pod, status)| sidecar(facts, pod, status)).collect(),
            warnings: warnings(&events, &groups, &failures, now),
            pods: groups,
            failures,
            invalid_annotations,
            unsupported_annotations: parsed.warnings.iter().map(ToString::to_string).collect(),
            left_behind: workload.left_behind(),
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
            ConfigState::Broken if self.lacks_jobs => Some(WITHOUT_JOBS.to_owned()),
            ConfigState::Broken if !self.other_controllers.is_empty() => {
                Some("it has no sidecar, and its namespace is outside the controller's scope".to_owned())
            }
            ConfigState::Broken if self.lacks_a_sidecar() => Some("the sidecar is missing".to_owned()),
            ConfigState::Broken => {
                let missing = self.missing_permissions.first();
                let missing = missing.map(|it| format!("the sidecar may not {} {}", it.verb.name(), it.object()));
                let refused = self.refused_sources.first().map(|source| format!("reroll cannot read {source}"));
                self.invalid_annotations.first().cloned().or(missing).or(refused)
            }
            ConfigState::Failing => self.failures.first().map(|failure| failure.detail.clone()),
            ConfigState::Held => self.pods.first()?.hold.map(|hold| hold.name().to_owned()),
            _ => {
                let detail = self.unchecked.get("pods").or_else(|| self.pods.first()?.detail.as_ref());
                let delivered_by = self.delivered_by.as_ref().map(|tool| format!("delivered by {tool}"));
                detail
                    .or(self.left_behind.first())
                    .cloned()
                    .or(self.suspended.then(|| "suspended".to_owned()))
                    .or(delivered_by)
            }
        }
    }
}

fn unchecked(facts: &WorkloadFacts) -> BTreeMap<&'static str, String> {
    let parts = [
        ("pods", facts.pods.as_ref().err()),
        ("events", facts.events.as_ref().err()),
        ("jobs", facts.last_job.as_ref().err()),
        ("permissions", facts.missing_permissions.as_ref().err()),
        ("controller", facts.workload.controller.as_ref().and_then(|controller| controller.as_ref().err())),
        ("references", facts.workload.references.as_ref().err()),
    ];
    parts.into_iter().filter_map(|(part, read_failure)| Some((part, read_failure?.cause.clone()))).collect()
}

fn settings(workload: &LiveWorkload) -> Vec<Setting> {
    let settings = workload.settings();
    let describe = |(name, value): (String, String)| Setting {
        from: settings.levels.get(&name).copied().unwrap_or_default(),
        value: (is_safe_to_show(&name) || peers::is_setting(&name)).then_some(value),
        name,
    };
    settings.values().into_iter().filter(|(name, _)| !SUSPENSION.contains(&name.as_str())).map(describe).collect()
}

fn has_a_sidecar(facts: &WorkloadFacts, pod: &str) -> bool {
    facts.workload.controller.is_none() || facts.pod(pod).is_some_and(Pod::has_sidecar)
}

fn sidecar(facts: &WorkloadFacts, pod: &str, status: &ReadResult<ConfigStatus>) -> SidecarReport {
    let status = status.as_ref().ok().filter(|_| has_a_sidecar(facts, pod));
    SidecarReport {
        pod: pod.to_owned(),
        version: status.map(|status| status.version.clone()),
        last_reload: status.and_then(|status| status.last_reload),
    }
}

fn watch(source: &Source, keys: &Watched) -> WatchedSource {
    WatchedSource { source: source.to_string(), keys: keys.to_string() }
}

fn watches(policy: &Policy) -> Vec<WatchedSource> {
    let named = policy.sources.iter().map(|(source, keys)| watch(source, keys));
    let matched = policy.patterns.iter().map(|pattern| WatchedSource {
        source: format!("{} matching {}", pattern.kind.resource().unwrap_or_default(), pattern.regex),
        keys: "*".into(),
    });
    let stores = policy.stores.iter().map(|store| WatchedSource { source: store.to_string(), keys: "*".into() });
    named.chain(matched).chain(stores).collect()
}

fn pins(facts: &WorkloadFacts) -> Vec<SourcePin> {
    let describe = |(source, pin): (Source, Result<(), NotPinned>)| {
        let takes_it_directly =
            |pod: &&Pod| pod.is_active() && uses::find(&pod.spec).iter().any(|by| by.source == source);
        let pods = facts.pods.iter().flatten().filter(|_| pin.is_ok()).filter(takes_it_directly);
        SourcePin {
            unpinned_pods: pods.map(|pod| pod.metadata.name.clone()).collect(),
            source: source.to_string(),
            not_pinned: pin.err().map(|cause| cause.to_string()),
        }
    };
    facts.workload.pins().into_iter().map(describe).collect()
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
fn warnings(events: &[WorkloadEvent], groups: &[PodGroup], failures: &[RolloutFailure], now: Time) -> Vec<Warning> {
    let lacks_an_answer = groups.is_empty() || groups.iter().any(|group| group.state == ConfigState::Unknown);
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

/// A healthy watch hears from the API server at least every 80 s. The rest allows for clocks that differ.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);

/// From best to worst. A workload has the worst of its own state and its pods' states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ConfigState {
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
    pub state: ConfigState,
    pub since: Option<Time>,
    /// As in the metric `reroll_held`.
    pub hold: Option<Hold>,
    pub detail: Option<String>,
}

/// `events` are reroll's, newest first.
fn group_pods(
    facts: &WorkloadFacts,
    events: &[WorkloadEvent],
    failures: &[RolloutFailure],
    now: Time,
) -> Vec<PodGroup> {
    merge_alike(facts.sidecars.iter().map(|(name, status)| state_of_pod(name, status, facts, events, failures, now)))
}

/// The state of one pod, as a group of one.
fn state_of_pod(
    name: &String,
    status: &ReadResult<ConfigStatus>,
    facts: &WorkloadFacts,
    events: &[WorkloadEvent],
    failures: &[RolloutFailure],
    now: Time,
) -> PodGroup {
    let is_failing = failures.iter().any(|failure| failure.pods.contains(name));
    let is_starting = !is_failing && facts.pod(name).is_some_and(Pod::is_starting);
    let pod = |state, detail| PodGroup { names: vec![name.clone()], state, since: None, hold: None, detail };
    match status {
        Ok(ConfigStatus { stale_since: since @ Some(_), hold, .. }) => {
            let (state, detail) = match *hold {
                Some(Hold::OldTemplate) if failures.is_empty() && facts.workload.replaces(name) => {
                    (ConfigState::Rolling, Some(describe_replacement(name, facts)))
                }
                Some(Hold::Turn) => (ConfigState::Rolling, Some(explain_hold(Hold::Turn, None, &[]))),
                // The workload's failure has the whole story.
                Some(Hold::Halted) => (ConfigState::Held, Some(explain_hold(Hold::Halted, None, &[]))),
                Some(hold) => (ConfigState::Held, Some(explain_hold(hold, *since, events))),
                None => (ConfigState::Stale, None),
            };
            PodGroup { since: *since, hold: *hold, ..pod(state, detail) }
        }
        _ if is_starting => pod(ConfigState::Rolling, Some("the pod is starting".to_owned())),
        Err(read_failure) => pod(ConfigState::Unknown, Some(read_failure.cause.clone())),
        // A sidecar that cannot read a source never sees it change, so "not stale" proves nothing.
        Ok(status) if let Some(blindness) = blindness(status, now) => pod(ConfigState::Unknown, Some(blindness)),
        Ok(_) if is_failing => pod(ConfigState::Failing, None),
        // Its failure is not the workload's, since a rollout is replacing it.
        Ok(_) if facts.pod(name).is_some_and(|pod| facts.rollout(now).has_a_problem(pod)) => {
            pod(ConfigState::Rolling, Some(describe_replacement(name, facts)))
        }
        Ok(_) if let Some(job) = facts.last_job().filter(|job| job.failure().is_some()) => {
            pod(ConfigState::Failing, job.failure())
        }
        Ok(_) if let Some(job) = facts.last_job().filter(|job| !job.has_ended()) => {
            pod(ConfigState::Rolling, Some(format!("job/{} is running", job.metadata.name)))
        }
        Ok(ConfigStatus { doubt: Some(doubt), .. }) => pod(ConfigState::Unknown, Some(doubt.to_string())),
        Ok(_) => pod(ConfigState::Current, None),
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
        (!status.is_assessed).then(|| "reroll has yet to read all that the pod uses".to_owned())
    }
}

/// A pod that is not Ready may only be slow, so it is no failure before the progress deadline.
fn describe_replacement(name: &str, facts: &WorkloadFacts) -> String {
    if facts.workload.object.waits_for_ready_pods() && facts.pod(name).is_some_and(|pod| !pod.is_ready()) {
        let kubectl = facts.workload.kubectl();
        return format!("the rollout waits until it is Ready. If it will not be: {kubectl} delete pod {name}");
    }
    "the rollout is under way, and will replace the pod".to_owned()
}

/// Merges the pods that are alike, and puts the worst first.
fn merge_alike(pods: impl Iterator<Item = PodGroup>) -> Vec<PodGroup> {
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

/// Replicas share one Event. The first to see a change posts it, which may be a little before this pod sees it.
const EVENT_LEAD: Duration = Duration::from_secs(5);

/// The message of the newest Event about this hold, or else what the hold means in general.
///
/// `events` are reroll's, newest first.
fn explain_hold(hold: Hold, stale_since: Option<Time>, events: &[WorkloadEvent]) -> String {
    event_about(hold, stale_since, events).map_or_else(|| hold.meaning().to_owned(), |event| event.message.clone())
}

/// The newest Event about this hold that is not older than the change.
fn event_about(hold: Hold, stale_since: Option<Time>, events: &[WorkloadEvent]) -> Option<&WorkloadEvent> {
    let is_about_this_hold = |event: &&WorkloadEvent| match event.hold() {
        Some(named) => named == hold.name(),
        None => hold.cause().is_some_and(|reason| event.has_reason(reason)),
    };
    let is_about_this_change =
        |event: &&WorkloadEvent| event.last_timestamp >= stale_since.map(|since| since - EVENT_LEAD);
    events.iter().filter(is_about_this_change).find(is_about_this_hold)
}

fn failed_job(job: &Job, workload: &LiveWorkload) -> Option<RolloutFailure> {
    let advice = vec![
        format!("See why: {} describe job/{}", workload.kubectl(), job.metadata.name),
        format!("The next edit gets another Job. To start one now: {}", workload.command(RolloutVerb::Restart)),
    ];
    let (detail, tried) = (job.failure()?, job.metadata.creation_timestamp);
    Some(RolloutFailure { reason: FailureReason::JobFailed, pods: Vec::new(), detail, advice, tried })
}

/// Recognises a reload under `reroll/max-parallel` that has stopped at a failed replica.
///
/// `events` are reroll's, newest first.
fn halted_reload(facts: &WorkloadFacts, events: &[WorkloadEvent], now: Time) -> Option<RolloutFailure> {
    if !is_halted(facts, now) {
        return None;
    }
    // Only the replica that failed knows why, and it tells that in an Event. The Event may have expired.
    let since = facts.answers().filter_map(|(_, status)| status.stale_since.or(status.last_reload)).min();
    let (detail, advice) = match event_about(Hold::Halted, since, events) {
        Some(event) => (event.message.clone(), Vec::new()),
        None => (
            "a replica failed in its turn to reload. Those that have not reloaded keep the old config".to_owned(),
            vec!["Fix or revert the config. That replica gets the edit first, and then the others follow".to_owned()],
        ),
    };
    Some(RolloutFailure { reason: FailureReason::ReloadHalted, pods: Vec::new(), detail, advice, tried: None })
}

fn is_halted(facts: &WorkloadFacts, now: Time) -> bool {
    let is_any_held_by = |hold: Hold| facts.answers().any(|(_, status)| status.hold == Some(hold));
    // A further edit or a rollout may be the fix.
    if is_any_held_by(Hold::Debounce) || is_any_held_by(Hold::Turn) || facts.workload.is_replacing_pods(now) {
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
