//! All that is known of one pod: what it got, what is live, and so whether it is stale.

use std::{collections::BTreeMap, time::Duration};

use super::{
    assessment::{Assessment, Known},
    baseline::{starts::Span, timeline::Timeline},
    in_force::{self, InForce, PolicyKeeper},
    input::{Observation, ObservedSource, Trouble, Wanted, WatchSubject},
    memory::Memory,
    notices::{self, Names, NoticeFacts},
    orders::{Acting, Sent},
    output::{Alarm, Failure, Outcome},
    owner_chain::OwnerChain,
    preflight::MissingTracker,
    rollouts,
    rule::PodStanding,
    sources::{self, KnownSources},
    status::ObjectStatus,
    work::{Delivery, ReloadReceiver, SeenReach},
};
use crate::{
    model::{clock::Time, finding::Finding, notice::Notice, source::Source},
    policy::{
        Policy,
        action::Reload,
        annotations::CHECKSUM,
        defaults::Defaults,
        form::Form,
        profile::{Dependency, LazyProfiles},
    },
    workload::{FAR_FUTURE, Workload, WorkloadKind, WorkloadName},
};

pub struct PodState {
    /// What must outlive a restart of the sidecar.
    pub memory: Memory,
    pub owner_chain: OwnerChain,
    pub sources: KnownSources,
    pub reach: SeenReach,
    /// The pod has been Ready, perhaps while nobody was looking.
    pub was_ready: bool,
    /// In the controller, pods that are alike share one state.
    pub stands_for_several: bool,
    /// What happened once since the last step.
    pub news: Vec<Notice>,
    policy: PolicyKeeper,
    missing: MissingTracker,
    /// Set while a restart may have to wait for it.
    dependency: Option<Dependency>,
}

impl PodState {
    pub fn new(mut memory: Memory, profiles: &'static LazyProfiles, form: Form) -> Self {
        memory.migrate();
        Self {
            owner_chain: OwnerChain::new(memory.workload.clone(), form),
            sources: KnownSources::default(),
            reach: SeenReach::default(),
            was_ready: false,
            stands_for_several: false,
            news: Vec::new(),
            policy: PolicyKeeper::new(profiles, form, memory.baseline.sources.keys().cloned().collect()),
            missing: MissingTracker::default(),
            dependency: None,
            memory,
        }
    }

    pub fn observe(&mut self, observation: Observation, now: Time) {
        match observation {
            Observation::Pod(pod) => {
                if let Some(pod) = &pod {
                    self.was_ready |= pod.has_been_ready();
                    self.memory.baseline.starts.note_pod(pod, now);
                }
                self.owner_chain.observe_pod(pod.map(|pod| *pod), now);
                self.read_settings();
            }
            Observation::Origin(origin) => {
                self.owner_chain.observe_origin(origin, now);
                self.read_settings();
            }
            Observation::Workload(name, workload) => {
                self.note_undone_settings(&name, workload.as_deref());
                self.owner_chain.observe_workload(&name, workload, now);
                self.read_settings();
                self.note_the_templates_rollout(now);
            }
            Observation::Prepared(time) => self.memory.baseline.starts.note_preparation(time),
            Observation::Source(source, live) => self.observe_source(source, live, None, now),
            Observation::SharedSource(source, live, past) => self.observe_source(source, live, Some(past), now),
            Observation::Checked { source, version, findings } => self.note_check(&source, &version, findings),
            Observation::Volume(volume, sighting) => {
                self.memory.baseline.record_volume(&volume, &sighting, now);
                self.owner_chain.observe_volume(volume, now);
            }
            Observation::Discovered(source) => {
                self.sources.note_existence(&source);
                self.policy.discover(source);
            }
            Observation::Dependency(pods) => self.sources.observe_dependency(Some(pods)),
            Observation::Trouble(
                subject @ (WatchSubject::Source(_) | WatchSubject::Names(_) | WatchSubject::Dependency),
                trouble,
            ) => {
                self.sources.fail(subject, trouble);
                self.forget_what_is_not_watched();
            }
            Observation::Trouble(subject, trouble) => {
                self.owner_chain.fail(subject, trouble);
                self.read_settings();
            }
            Observation::Recovered(subject) => self.sources.watch_health.recover(&subject),
            // These are about the whole workload, and its reconciler takes them.
            Observation::Lease(..)
            | Observation::Holder { .. }
            | Observation::Refresh(_)
            | Observation::Activity(_) => {}
        }
    }

    fn note_undone_settings(&mut self, name: &WorkloadName, after: Option<&Workload>) {
        let before = self.owner_chain.workload().filter(|_| name.kind == WorkloadKind::Deployment);
        let (Some(before), Some(after)) = (before, after) else { return };
        if let Some(undone) = in_force::undone_settings(before, after, self.owner_chain.own_template()) {
            self.news.push(notices::settings_undone(&undone, &self.names()));
        }
    }

    pub fn inherit(&mut self, defaults: &Defaults) {
        if self.policy.inherit(defaults) {
            self.read_settings();
        }
    }

    fn read_settings(&mut self) {
        self.memory.workload = self.owner_chain.followed().cloned();
        self.policy.read(&self.owner_chain, &mut self.memory.good_settings);
        self.forget_what_is_not_watched();
    }

    fn forget_what_is_not_watched(&mut self) {
        let Some(InForce { policy, .. }) = self.policy.in_force() else { return };
        self.sources.keep_only(policy);
        self.owner_chain.keep_only_volumes(&policy.volumes());
        // Right after a restart of the sidecar, a source that has not been read yet is not idle.
        let is_watched = |source: &Source| policy.sources.contains_key(source);
        let is_read = |source: &Source| self.sources.get(source).is_some() || !self.sources.has_trouble(source);
        self.memory.baseline.forget_idle_sources(is_watched, |source| is_watched(source) && is_read(source));
    }

    fn observe_source(&mut self, source: Source, mut live: ObservedSource, past: Option<Timeline>, now: Time) {
        // A report may have been on its way when the source left the policy.
        if !self.policy.in_force().is_some_and(|in_force| in_force.policy.sources.contains_key(&source)) {
            return;
        }
        let is_first_reading = !self.memory.baseline.sources.contains_key(&source);
        match past {
            Some(past) => self.memory.baseline.adopt_source(&source, past, live.marks),
            None => self.memory.baseline.record_source(&source, &live.sighting, live.marks, now),
        }
        if self.policy.note_references(&source, std::mem::take(&mut live.references)) {
            self.forget_what_is_not_watched();
        }
        if let Some(in_force) = self.policy.in_force() {
            self.memory.baseline.note_unlisted_keys(&in_force.policy, is_first_reading, now);
        }
        if live.immutable {
            self.memory.immutable.insert(source.clone());
        }
        self.sources.observe(source, live, now);
        self.note_inherited_errors();
    }

    fn note_check(&mut self, source: &Source, version: &str, findings: Result<Vec<Finding>, String>) {
        match findings {
            Ok(findings) => {
                self.sources.note_findings(source, version, findings);
                self.note_inherited_errors();
            }
            Err(cause) => self.news.push(notices::unchecked(source, &cause)),
        }
    }

    fn note_inherited_errors(&mut self) {
        let gate = self.policy.in_force().and_then(|in_force| in_force.policy.gate.as_ref());
        if let (Some(gate), Some(pod)) = (gate, &self.owner_chain.pod) {
            self.memory.inherited_errors.update(gate, &self.sources, pod);
        }
    }

    /// Remembers a rollout that the template shows, whichever replica started it.
    fn note_the_templates_rollout(&mut self, now: Time) {
        let Some(workload) = self.owner_chain.workload() else { return };
        let change = workload.last_change().filter(|change| change.time <= now + FAR_FUTURE);
        let checksum = workload.template().metadata.annotations.get(CHECKSUM).cloned();
        let delivery = self.in_force().map(|in_force| Delivery::of(&in_force.policy.settings.action, Some(workload)));
        let restarted = workload.last_restart(now).filter(|_| delivery == Some(Delivery::Restart));
        if let (Some(change), Some(checksum)) = (change, checksum) {
            self.note_rollout(change.time, checksum);
        }
        self.memory.last_rollout = self.memory.last_rollout.max(restarted);
    }

    pub(super) fn note_rollout(&mut self, at: Time, checksum: String) {
        self.memory.note_rollout(at, checksum, self.owner_chain.pod.as_ref().and_then(rollouts::inherited));
    }

    pub(super) fn note_reload(
        &mut self,
        sent: &Sent,
        receiver: &ReloadReceiver,
        reload: &Reload,
        outcome: Outcome,
        now: Time,
    ) {
        let span = Span { from: sent.at, to: now + Duration::from_nanos(1) };
        match (reload, outcome) {
            (_, Ok(reach)) => {
                for container in sent.containers.iter().filter(|container| reach.includes(container)) {
                    self.memory.baseline.note_reload(container, span);
                }
                if let (ReloadReceiver::Default, Reload::Signal { process, .. }) = (receiver, reload) {
                    self.reach.note_signal(process, reach);
                }
            }
            (Reload::Http(_), Err(Failure::Refused(_) | Failure::Unanswered(..))) => {
                for container in &sent.containers {
                    self.memory.baseline.note_failed_reload(container, span);
                }
            }
            (_, Err(_)) => {}
        }
    }

    /// `None` until the pod, its settings and all its sources have been read.
    pub(super) fn known(&self, now: Time) -> Option<Known<'_>> {
        Known::gather(&self.owner_chain, &self.sources, &self.policy, &self.reach, self.was_ready, now)
    }

    /// Whether the pod is stale, and what is due for it. `None` until all is [known](Self::known).
    pub(super) fn assess(&mut self, acting: &mut Acting, alarm: &mut Alarm) -> Option<Assessment> {
        self.policy.note_the_time(alarm.now);
        let known =
            Known::gather(&self.owner_chain, &self.sources, &self.policy, &self.reach, self.was_ready, alarm.now)?;
        let missing = self.missing.find(&known.in_force.policy, &self.sources, &self.memory.baseline);
        let mut assessment = known.assess(missing, &mut self.memory, acting);
        rollouts::note_what_outdates_the_pod(known, &assessment, &mut self.memory);
        if !self.owner_chain.form.is_a_dry_run() {
            assessment.revert = rollouts::consider_a_revert(known, &assessment, &self.memory);
            assessment.self_eviction = rollouts::self_eviction(known, &assessment);
        }
        // A workload in which nothing waits must come to rest, however long it is suspended.
        let is_quiet = assessment.pending.is_none() && assessment.standing != PodStanding::Old && known.pod.is_ready();
        let Policy { settings, dependents, .. } = &known.in_force.policy;
        let thaw = settings.suspension.as_ref().and_then(|suspension| suspension.until);
        thaw.filter(|_| !is_quiet || dependents.is_some()).inspect(|thaw| alarm.wake_by(*thaw));
        self.vouch(alarm);
        self.note_whether_the_dependency_matters(&assessment);
        Some(assessment)
    }

    fn note_whether_the_dependency_matters(&mut self, assessment: &Assessment) {
        let dependency = self.policy.in_force().and_then(|in_force| in_force.policy.dependency.as_ref());
        let is_to_roll = assessment.work.rollout.is_some() && assessment.standing != PodStanding::Old;
        self.dependency =
            dependency.filter(|it| is_to_roll && assessment.work.changes.contains_key(&it.source)).cloned();
        if self.dependency.is_none() {
            self.sources.observe_dependency(None);
        }
    }

    /// Records that the latest start was observed, so that a later restart of the sidecar casts no doubt on it.
    fn vouch(&mut self, alarm: &mut Alarm) {
        let baseline = &mut self.memory.baseline;
        let Some(time) = baseline.last_read().filter(|time| alarm.is_due(*time)) else { return };
        for (source, timeline) in &mut baseline.sources {
            if self.sources.get(source).is_some() && !self.sources.has_trouble(source) {
                timeline.vouch(time);
            }
        }
        for (volume, timeline) in &mut baseline.volumes {
            if self.owner_chain.readable_volumes.contains(volume) {
                timeline.vouch(time);
            }
        }
    }

    /// The process to look for before a signal is sent. `retry` counts the signals that have failed, if another is due.
    pub(super) fn process_to_locate(&mut self, assessment: &Assessment, retry: Option<u32>) -> Option<String> {
        let (pod, in_force) = (self.owner_chain.pod.as_ref()?, self.policy.in_force()?);
        self.reach.take_a_look(&in_force.policy, pod, assessment.pending.as_ref()?.fingerprint, retry)
    }

    /// What people should know of the pod now.
    pub(super) fn notices(&self, assessment: Option<&Assessment>, alarm: &mut Alarm) -> Vec<Notice> {
        let names = &self.names();
        let mut notices: Vec<_> =
            self.troubles().filter_map(|(subject, trouble)| notices::trouble(subject, trouble, names)).collect();
        let Some(in_force) = self.in_force() else { return notices };
        notices.extend(notices::about_the_settings(in_force, &self.owner_chain));
        if let (Some(assessment), Some(pod)) = (assessment, &self.owner_chain.pod) {
            let (workload, immutable) = (self.owner_chain.workload(), &self.memory.immutable);
            let is_terminating = pod.metadata.deletion_timestamp.is_some();
            let facts = NoticeFacts { names, in_force, assessment, workload, immutable, is_terminating };
            notices.extend(notices::about(&facts, alarm));
        }
        notices
    }

    fn troubles(&self) -> impl Iterator<Item = (&WatchSubject, &Trouble)> {
        let only_reloads = self.in_force().is_some_and(|it| it.policy.settings.reloads() && !it.policy.may_roll());
        let does_without_its_rollout = only_reloads && self.owner_chain.lacks_its_rollout();
        let matters = move |subject: &WatchSubject| !does_without_its_rollout || *subject != WatchSubject::Workload;
        let around = self.owner_chain.watch_health.troubles().filter(move |(subject, _)| matters(subject));
        around.chain(self.sources.watch_health.troubles())
    }

    /// Frees the watch and the history of each source that only a name pattern brought in, and that is long gone.
    pub(super) fn forget_deleted_sources(&mut self, now: Time) {
        if self.memory.pending.is_some() {
            return;
        }
        let gone = self.policy.forget_discovered(|source| self.sources.is_long_gone(source, now));
        if !gone.is_empty() {
            self.read_settings();
            let is_kept = |source: &Source| !gone.contains(source) || self.sources.get(source).is_some();
            self.memory.baseline.sources.retain(|source, _| is_kept(source));
        }
    }

    /// What must be observed for it.
    pub fn wanted(&self) -> Wanted {
        let watches = sources::wanted(&self.owner_chain, self.in_force().map(|in_force| &in_force.policy));
        Wanted { dependency: self.dependency.clone(), ..watches }
    }

    /// `None` until the settings have been read.
    pub fn in_force(&self) -> Option<&InForce> {
        self.policy.in_force()
    }

    pub fn names(&self) -> Names {
        Names::of(&self.owner_chain)
    }

    /// Each object that it watches. The versions count only once it `is_assessed`.
    pub(super) fn objects(&self, is_assessed: bool) -> BTreeMap<String, ObjectStatus> {
        let mut objects = BTreeMap::new();
        for (subject, version) in self.versions().into_iter().filter(|_| is_assessed) {
            objects
                .insert(subject.to_string(), ObjectStatus { version: version.parse().ok(), ..ObjectStatus::default() });
        }
        let watched = self.in_force().into_iter().flat_map(|in_force| in_force.policy.sources.keys());
        for source in watched.filter(|source| self.sources.is_refused(source)) {
            objects.entry(source.to_string()).or_default().is_refused = true;
        }
        objects
    }

    /// The resource version of each object that the last step reconciled.
    fn versions(&self) -> Vec<(WatchSubject, &str)> {
        let mut versions = Vec::new();
        versions.extend(self.owner_chain.pod.iter().map(|pod| (WatchSubject::Pod, &*pod.metadata.resource_version)));
        let workload = self.owner_chain.workload();
        versions.extend(workload.map(|workload| (WatchSubject::Workload, &*workload.metadata.resource_version)));
        let gate = self.policy.in_force().and_then(|in_force| in_force.policy.gate.as_ref());
        for (source, live) in self.sources.iter() {
            let awaits_its_check = gate.and_then(|gate| gate.get(source)).is_some_and(|it| live.checked(it).is_none());
            if !source.is_path() && !awaits_its_check {
                versions.push((WatchSubject::Source(source.clone()), &live.sighting.version));
            }
        }
        versions
    }
}
