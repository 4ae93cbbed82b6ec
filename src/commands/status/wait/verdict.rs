//! Whether one workload has the live config, will get it by itself, or needs a person. No I/O.
//!
//! The order of the questions matters. Right after an edit, all that the cluster shows is about the config before it:
//! pods look current that are not, and pods look broken that the edit fixes. So nothing counts until each sidecar has
//! reconciled the live version of all that it watches, and no failure counts while reroll is about to act.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{LiveSource, LiveSources};
use crate::{
    commands::status::{
        ReadFailure, ReadResult,
        gather::WorkloadFacts,
        report::{ConfigState, PodGroup, Report},
        rollout::{FailureReason, RolloutFailure},
    },
    decide::{
        hold::{EndedBy, Hold},
        status::ConfigStatus,
    },
    model::{clock::Time, notice::Reason, pod::Pod, source::Source},
    policy::{MAX_SOURCES, Policy},
    workload::{Progress, RolloutVerb},
};

/// The Warnings that tell why a reload or a patch has failed.
const FAILED_ACTIONS: [Reason; 3] = [Reason::ReloadFailed, Reason::RolloutFailed, Reason::AccessDenied];
/// How long the kubelet may take to bring an edit to a pod that could not start, or was not Ready, before it.
const KUBELET_LAG: Duration = Duration::from_mins(2);
/// A pod's `deletionTimestamp` is when it is killed. One that is still there after this is on a lost node, or kept by a finalizer.
const KILL_MARGIN: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub enum WaitVerdict {
    Live,
    /// Nothing is pending, but one look cannot prove it.
    SeemsLive,
    Waiting(String),
    /// Waiting cannot help.
    Blocked(String),
}

impl WaitVerdict {
    /// What cannot be read is never taken to be fine.
    pub fn for_read_failure(read_failure: &ReadFailure) -> Self {
        let reason = format!("cannot tell: {}", read_failure.cause);
        if read_failure.is_lasting { Self::Blocked(reason) } else { Self::Waiting(reason) }
    }
}

/// One look at one workload.
pub struct WorkloadPoll<'a> {
    pub facts: &'a WorkloadFacts,
    pub report: &'a Report,
    /// Read after the sidecars were asked.
    pub sources: &'a ReadResult<LiveSources>,
    /// The pods whose reload or patch has failed for the live config.
    pub refused: &'a [String],
    /// Another workload of its `reroll/group` is waited for too, and may be getting the fix that lets the group go on.
    pub is_group_busy: bool,
    pub now: Time,
    pub deadline: Time,
}

impl WorkloadPoll<'_> {
    pub fn verdict(&self) -> WaitVerdict {
        match self.report.state {
            ConfigState::Unwatched => {
                return WaitVerdict::Blocked("it has no annotation for reroll, and no sidecar".to_owned());
            }
            ConfigState::Broken => return WaitVerdict::Blocked(self.report.note().unwrap_or_default()),
            _ => {}
        }
        let sources = match (&self.facts.pods, self.sources) {
            (Err(read_failure), _) | (_, Err(read_failure)) => return WaitVerdict::for_read_failure(read_failure),
            (Ok(_), Ok(sources)) => sources,
        };
        let mut policy = self.facts.workload.policy().policy;
        for source in sources.keys() {
            policy.adopt(source);
        }
        let lag = || lagging_observer(self.facts, sources).map(WaitVerdict::Waiting);
        lag()
            .or_else(|| self.halted_reload().or_else(|| self.refusal()).map(WaitVerdict::Blocked))
            .or_else(|| self.late_rollout().map(WaitVerdict::Blocked))
            .or_else(|| self.work_in_hand(&policy).map(WaitVerdict::Waiting))
            .or_else(|| self.failure(sources))
            .or_else(|| self.rollout_under_way().map(WaitVerdict::Waiting))
            .or_else(|| self.missing_source(&policy, sources).or_else(|| self.hold()).map(WaitVerdict::Blocked))
            .or_else(|| self.silent_sidecar())
            .or_else(|| self.unfinished_rollout())
            .or_else(|| self.stale_pod().or_else(|| self.unwatched_source(&policy)).map(WaitVerdict::Waiting))
            .or_else(|| self.doubt().map(WaitVerdict::Blocked))
            .or_else(|| self.unknown_pod().or_else(|| self.unsettled_pod(&policy)).map(WaitVerdict::Waiting))
            .unwrap_or(if has_proof(&policy, sources) { WaitVerdict::Live } else { WaitVerdict::SeemsLive })
    }

    fn doubt(&self) -> Option<String> {
        self.facts.answers().find_map(|(pod, status)| Some(format!("cannot tell: {pod}: {}", status.doubt.as_ref()?)))
    }

    fn unknown_pod(&self) -> Option<String> {
        let group = self.report.pods.iter().find(|group| group.state == ConfigState::Unknown)?;
        Some(format!("cannot tell: {}: {}", group.names.first()?, group.detail.as_ref()?))
    }

    /// A rollout that the settings do not allow before the timeout.
    fn late_rollout(&self) -> Option<String> {
        self.facts.answers().find_map(|(_, status)| {
            let setting = match status.hold? {
                Hold::Window => "reroll/window opens",
                Hold::MinInterval => "reroll/min-interval ends",
                _ => return None,
            };
            let start = status.held_until.filter(|start| *start > self.deadline.max(self.now))?;
            Some(format!("{setting} at {start}, which is after the timeout"))
        })
    }

    fn halted_reload(&self) -> Option<String> {
        let halt = self.report.failures.iter().find(|failure| failure.reason == FailureReason::ReloadHalted)?;
        Some(halt.detail.clone())
    }

    fn refusal(&self) -> Option<String> {
        let pod = self.refused.iter().find(|_| !self.facts.workload.is_replacing_pods(self.now))?;
        let mut events = self.facts.events.iter().flatten().filter(|event| event.is_from_reroll());
        let told = events.find(|event| FAILED_ACTIONS.iter().any(|reason| event.has_reason(*reason)));
        let why = told.map_or("see the log of its sidecar", |event| &event.message);
        Some(format!("{pod} cannot deliver the change: {why}"))
    }

    /// What reroll is about to do, or has only just done. It may be the cure for whatever else is wrong.
    fn work_in_hand(&self, policy: &Policy) -> Option<String> {
        let ends_by_itself =
            |hold: Hold| hold.ended_by() == EndedBy::Time || (hold == Hold::GroupHalted && self.is_group_busy);
        if let Some(group) = self.held_by(ends_by_itself) {
            return Some(describe(group));
        }
        if let Some(group) = self.report.pods.iter().find(|group| group.state == ConfigState::Stale) {
            return Some(describe(group));
        }
        // A readiness probe takes a while to notice that a reload has broken the program.
        self.report
            .last_reload
            .filter(|time| self.is_unsettled(*time, policy))
            .map(|_| "the pods must stay Ready for reroll/settle after their reload".to_owned())
    }

    /// `time` is by a node's clock, which may be ahead.
    fn is_unsettled(&self, time: Time, policy: &Policy) -> bool {
        self.now.since(time).max(time.since(self.now)) < policy.settings.turns.settle
    }

    /// A new pod can be Ready at first, and then fail on its config.
    fn unsettled_pod(&self, policy: &Policy) -> Option<String> {
        let mut pods = self.facts.pods.iter().flatten().filter(|pod| pod.is_active());
        let pod = pods.find(|pod| pod.well_since().is_some_and(|time| self.is_unsettled(time, policy)))?;
        let settle = policy.settings.turns.settle.as_secs();
        Some(format!("{} must stay Ready for reroll/settle, which is {settle}s", pod.metadata.name))
    }

    /// A failure blocks only if it has happened with the live config.
    fn failure(&self, sources: &LiveSources) -> Option<WaitVerdict> {
        let edited = sources.values().flatten().filter_map(|LiveSource { edited, .. }| *edited).max();
        let is_of_the_live_config = |failure: &&RolloutFailure| {
            // A crashing container is started again, so its next run tells. The other failures leave no new date.
            let had_its_chance =
                failure.reason != FailureReason::Crashing && edited.is_some_and(|time| self.now >= time + KUBELET_LAG);
            // An edit is dated in whole seconds, so a try in the same second may have come before it.
            let is_later = failure.tried.map(Time::unix_seconds) > edited.map(Time::unix_seconds);
            failure.reason == FailureReason::JobFailed || edited.is_none() || is_later || had_its_chance
        };
        let say = |failure: &RolloutFailure| match failure.pods.first() {
            Some(pod) => format!("{pod}: {}", failure.detail),
            None => failure.detail.clone(),
        };
        if let Some(failure) = self.report.failures.iter().find(is_of_the_live_config) {
            return Some(WaitVerdict::Blocked(say(failure)));
        }
        // Nothing will deliver the edit while such a hold lasts, so it cannot be the cure.
        let earlier = self.report.failures.first()?;
        Some(self.hold().map_or_else(
            || WaitVerdict::Waiting(format!("{}; that was before the latest edit", say(earlier))),
            WaitVerdict::Blocked,
        ))
    }

    /// What the pods of an old template report no longer matters, since they are about to go.
    fn rollout_under_way(&self) -> Option<String> {
        self.facts.workload.is_replacing_pods(self.now).then(|| self.rollout_counts())
    }

    fn rollout_counts(&self) -> String {
        let object = &self.facts.workload.object;
        let (updated, ready, wanted) =
            (object.status.updated_replicas, object.status.ready_replicas, object.replicas());
        let state = match object.progress(self.now) {
            Progress::AtAGate if object.status.is_paused() => "waits to be promoted, or for a pause step to end",
            Progress::AtAGate => "waits for an analysis",
            _ => "is under way",
        };
        format!("the rollout {state}: {updated} of {wanted} pods are updated, {ready} Ready")
    }

    fn hold(&self) -> Option<String> {
        let is_left_behind = |group: &&PodGroup| {
            group.hold == Some(Hold::OldTemplate) && group.names.iter().any(|pod| !self.facts.workload.replaces(pod))
        };
        let group = self.held_by(|hold| hold.ended_by() == EndedBy::APerson);
        group.or_else(|| self.report.pods.iter().find(is_left_behind)).map(describe)
    }

    /// The loss of a source makes no pod stale. But there is then no live config to have, and no new pod could start.
    fn missing_source(&self, policy: &Policy, sources: &LiveSources) -> Option<String> {
        let is_absent = |source: &Source| matches!(sources.get(source), Some(None));
        let needed = policy.watched_uses().find(|found| is_absent(&found.source) && found.lacks(None).is_some())?;
        (!self.facts.sidecars.is_empty()).then(|| format!("{} does not exist, and the pods need it", needed.source))
    }

    fn silent_sidecar(&self) -> Option<WaitVerdict> {
        let gaps = self.facts.sidecars.iter().filter_map(|(pod, status)| Some((pod, status.as_ref().err()?)));
        let (pod, read_failure) = gaps.max_by_key(|(_, read_failure)| read_failure.is_lasting)?;
        if self.facts.pod(pod).is_some_and(Pod::is_starting) {
            return Some(WaitVerdict::Waiting(format!("{pod} is starting")));
        }
        Some(WaitVerdict::for_read_failure(&ReadFailure {
            cause: format!("{pod}: {}", read_failure.cause),
            ..read_failure.clone()
        }))
    }

    fn unfinished_rollout(&self) -> Option<WaitVerdict> {
        let (workload, pods) = (&self.facts.workload, self.facts.pods.as_deref().unwrap_or_default());
        let object = &workload.object;
        if workload.gets_jobs() {
            return self.unfinished_job();
        }
        if object.progress(self.now) == Progress::Paused && !object.is_updated(self.now) {
            let (kind, resume) = (object.kind.kind(), workload.command(RolloutVerb::Resume));
            return Some(WaitVerdict::Blocked(format!("the {kind} is paused; continue with {resume}")));
        }
        if let Some(pod) = pods.iter().find(|pod| pod.is_active() && !pod.is_ready()) {
            return Some(WaitVerdict::Waiting(format!("{} is not Ready", pod.metadata.name)));
        }
        let has_all_pods = u32::try_from(self.facts.sidecars.len()) == Ok(object.replicas());
        if workload.kind.is_some() && !(object.is_observed() && has_all_pods && object.is_available()) {
            return Some(WaitVerdict::Waiting(self.rollout_counts()));
        }
        let still_runs = |pod: &&Pod| {
            !pod.has_ended() && pod.metadata.deletion_timestamp.is_some_and(|killed| self.now < killed + KILL_MARGIN)
        };
        pods.iter().find(still_runs).map(|pod| WaitVerdict::Waiting(format!("{} is terminating", pod.metadata.name)))
    }

    fn unfinished_job(&self) -> Option<WaitVerdict> {
        match &self.facts.last_job {
            Ok(Some(job)) if !job.has_ended() => {
                Some(WaitVerdict::Waiting(format!("job/{} is running", job.metadata.name)))
            }
            Ok(_) => None,
            Err(read_failure) => Some(WaitVerdict::for_read_failure(read_failure)),
        }
    }

    fn stale_pod(&self) -> Option<String> {
        let is_stale = |group: &&PodGroup| group.hold.is_some();
        self.report.pods.iter().find(is_stale).map(describe)
    }

    /// A sidecar takes a moment to find a new source that matches a pattern.
    fn unwatched_source(&self, policy: &Policy) -> Option<String> {
        for (name, status) in self.facts.answers().filter(|(_, status)| status.sources().count() < MAX_SOURCES) {
            let mut wanted = policy.sources.keys().filter(|source| !source.is_path() && policy.watches_keys_of(source));
            if let Some(source) = wanted.find(|source| !status.objects.contains_key(&source.to_string())) {
                return Some(format!("{} does not watch {source}", observer_of(self.facts, name)));
            }
        }
        None
    }

    fn held_by(&self, is_wanted: impl Fn(Hold) -> bool) -> Option<&PodGroup> {
        self.report.pods.iter().find(|group| group.hold.is_some_and(&is_wanted))
    }
}

/// Says which sidecar, or controller, has yet to see the live version of something.
pub fn lagging_observer(facts: &WorkloadFacts, sources: &LiveSources) -> Option<String> {
    let workload = &facts.workload;
    for (name, status) in facts.answers() {
        let mut live = Vec::new();
        live.extend(facts.pod(name).map(|pod| ("pod".to_owned(), &pod.metadata.resource_version)));
        live.extend(workload.kind.map(|_| ("workload".to_owned(), &workload.metadata().resource_version)));
        for (source, state) in sources {
            live.extend(state.as_ref().map(|state| (source.to_string(), &state.version)));
        }
        if let Some((object, _)) = live.iter().find(|(object, version)| lags(status, object, version)) {
            let is_unread = status.objects.get(object).is_some_and(|object| object.heard.is_none());
            let what = if is_unread { "been able to read" } else { "seen the latest version of" };
            let whose = if object.contains('/') { "" } else { "its " };
            return Some(format!("{} has not {what} {whose}{object}", observer_of(facts, name)));
        }
    }
    None
}

fn observer_of(facts: &WorkloadFacts, pod: &str) -> String {
    if facts.workload.controller().is_some() {
        format!("the controller, for {pod},")
    } else {
        format!("the sidecar in {pod}")
    }
}

/// A path or a deleted source has no version to compare.
fn has_proof(policy: &Policy, sources: &LiveSources) -> bool {
    !sources.is_empty() && sources.values().all(Option::is_some) && !policy.sources.keys().any(Source::is_path)
}

/// Whether the sidecar watches `object`, and is not known to have reconciled its `live` resourceVersion or a later one.
fn lags(status: &ConfigStatus, object: &str, live: &str) -> bool {
    match (status.objects.get(object).map(|object| object.version), live.parse::<i64>()) {
        (None, _) => false,
        (Some(Some(reconciled)), Ok(live)) => reconciled < live,
        (Some(_), _) => true,
    }
}

fn describe(group: &PodGroup) -> String {
    let pods = match group.names.as_slice() {
        [pod] => format!("{pod} is"),
        pods => format!("{} pods are", pods.len()),
    };
    match (group.hold.map(Hold::name), &group.detail) {
        (Some(hold), Some(detail)) if group.state == ConfigState::Held => format!("{pods} held ({hold}): {detail}"),
        _ if group.hold == Some(Hold::Turn) => format!("{pods} waiting for a turn"),
        (Some(hold), None) => format!("{pods} held ({hold})"),
        _ => format!("{pods} getting the change"),
    }
}

/// Tells a halted `reroll/group` whose failed workload may be getting its fix.
///
/// The others stay halted until that workload has reconciled the edit and tries again. If it is waited for too, its own
/// verdict says whether waiting can help.
///
/// For each workload: whether its group has a member that is neither done nor waiting for its turn.
pub fn groups_are_busy(workloads: &[WorkloadFacts], reports: &[Report]) -> Vec<bool> {
    let groups: Vec<_> = workloads.iter().map(group_of).collect();
    let mut busy = BTreeSet::new();
    for (group, report) in groups.iter().zip(reports) {
        if let Some(group) = group.as_ref().filter(|_| is_busy(report)) {
            busy.insert(group);
        }
    }
    groups.iter().map(|group| group.as_ref().is_some_and(|group| busy.contains(group))).collect()
}

/// The namespace and the name.
fn group_of(facts: &WorkloadFacts) -> Option<(&str, String)> {
    Some((facts.workload.namespace(), facts.workload.policy().policy.settings.turns.group?))
}

fn is_busy(report: &Report) -> bool {
    let is_in_the_queue = report.pods.iter().any(|pods| matches!(pods.hold, Some(Hold::Group | Hold::GroupHalted)));
    !is_in_the_queue && !matches!(report.state, ConfigState::Current | ConfigState::NoPods)
}

/// Tells a reload or a patch that fails now from one that failed before the latest edit.
///
/// A sidecar tries again at least every 30 s, and counts each failure. So a count that rises while `--wait` looks on,
/// with the config unchanged, is a failure of the live config. No clock and no Event is needed for that.
///
/// For each pod that is acting on a change, by namespace and name: its status when it was first seen to.
#[derive(Default)]
pub struct Refusals(BTreeMap<(String, String), ConfigStatus>);

impl Refusals {
    /// Takes note of one look at a workload. Returns the pods that have tried to deliver the change, and failed.
    pub fn note(&mut self, facts: &WorkloadFacts) -> Vec<String> {
        let mut refused = Vec::new();
        for (pod, now) in facts.answers() {
            let key = (facts.workload.namespace().to_owned(), pod.to_owned());
            if now.stale_since.is_none() || now.hold.is_some() {
                self.0.remove(&key);
                continue;
            }
            let first = self.0.entry(key).or_insert_with(|| now.clone());
            let is_same_config = now
                .sources()
                .map(|it| it.to_string())
                .all(|it| first.reconciled_version(&it) == now.reconciled_version(&it));
            if !is_same_config || now.failed_tries < first.failed_tries {
                first.clone_from(now);
            } else if now.failed_tries > first.failed_tries {
                refused.push(pod.to_owned());
            }
        }
        refused
    }
}
