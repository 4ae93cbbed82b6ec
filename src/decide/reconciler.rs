//! The decisions for one pod: it takes observations and outcomes, and says at each step what to do and to tell.

use std::{collections::BTreeMap, time::Duration};

use super::{
    assessment::{Assessment, Known, Stall},
    baseline::{starts::Span, timeline::Timeline},
    dependents::{RefreshNews, Refresher, SyncWait, Wait},
    in_force::{self, InForce, PolicyKeeper},
    input::{Observation, ObservedSource, Trouble, Wanted, WatchSubject},
    memory::Memory,
    notices::{self, Names, NoticeFacts},
    orders::{Acting, Dispatch, Sent},
    output::{Alarm, Command, Failure, Job, Order, Outcome, Step},
    owner_chain::{OwnerChain, Ownership},
    preflight::MissingTracker,
    rollouts::{self, Attempt, FAR_FUTURE, RolloutProgress},
    rule::{Hold, PodStanding},
    sources::{self, KnownSources},
    status::{ConfigStatus, ObjectStatus},
    turns::{TurnContext, TurnTaker, TurnView},
    work::{Delivery, ReloadReceiver, SeenReach},
};
use crate::{
    model::{clock::Time, finding::Finding, meta::Owner, notice::Notice, source::Source, stamp::LastChange},
    policy::{
        action::Reload,
        annotations::{CHECKSUM, LAST_CHANGE},
        form::Form,
        profile::{Dependency, LazyProfiles},
    },
    workload::{Workload, WorkloadKind, WorkloadName},
};

/// What only the controller knows, since it sees more than one pod.
#[derive(Clone, Copy, Default)]
pub struct Overview {
    /// As many rollouts as the controller allows are under way, and none is this workload's.
    pub is_at_capacity: bool,
    /// The workload's stale pods are being evicted.
    pub is_evicting: bool,
    /// The pod has been Ready before, perhaps while no reconciler was looking.
    pub was_ready: bool,
}

/// Reconciles one pod. It only routes between its parts, and each part has one job.
pub struct PodReconciler {
    /// What must outlive a restart of the sidecar.
    pub memory: Memory,
    pub overview: Overview,
    owner_chain: OwnerChain,
    sources: KnownSources,
    policy: PolicyKeeper,
    missing: MissingTracker,
    reach: SeenReach,
    acting: Acting,
    progress: RolloutProgress,
    /// Set while a restart may have to wait for it.
    dependency: Option<Dependency>,
    refresher: Refresher,
    sync_wait: SyncWait,
    turns: TurnTaker,
    /// What happened once since the last step. The next step begins with it.
    news: Step,
}

impl PodReconciler {
    /// `progress_deadline` is how long the rollout of a StatefulSet or DaemonSet may stand still.
    pub fn new(mut memory: Memory, profiles: &'static LazyProfiles, progress_deadline: Duration) -> Self {
        memory.migrate();
        Self {
            owner_chain: OwnerChain::new(memory.workload.clone()),
            sources: KnownSources::default(),
            policy: PolicyKeeper::new(profiles, memory.baseline.sources.keys().cloned().collect()),
            missing: MissingTracker::default(),
            reach: SeenReach::default(),
            acting: Acting::new(&memory.baseline.salt),
            progress: RolloutProgress::new(progress_deadline),
            dependency: None,
            refresher: Refresher::default(),
            sync_wait: SyncWait::default(),
            turns: TurnTaker::default(),
            news: Step::default(),
            overview: Overview::default(),
            memory,
        }
    }

    /// Call it before the first observation.
    pub fn serve_as(&mut self, form: Form) {
        (self.owner_chain.form, self.policy.form) = (form, form);
    }

    /// For a rehearsal, which has no other replicas to wait for.
    pub fn take_turns_for_granted(&mut self) {
        self.turns.are_granted = true;
    }

    pub fn observe(&mut self, observation: Observation, now: Time) {
        match observation {
            Observation::Pod(pod) => {
                if let Some(pod) = &pod {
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
            Observation::Lease(name, lease) => self.turns.observe_lease(name, lease, now),
            Observation::Holder { selector, is_ready } => self.turns.observe_holder(&selector, is_ready, now),
            Observation::Trouble(WatchSubject::Lease(name), trouble) => self.turns.fail(name, trouble),
            // The holder counts as not Ready meanwhile, and the watch of this pod reports a Role that lacks the right.
            Observation::Trouble(WatchSubject::Holder, _) => {}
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
            Observation::Refresh(news) => self.note_refresh(news, now),
            Observation::Activity(activity) => self.sync_wait.hear(activity),
        }
    }

    fn note_undone_settings(&mut self, name: &WorkloadName, after: Option<&Workload>) {
        let before = self.owner_chain.workload().filter(|_| name.kind == WorkloadKind::Deployment);
        let (Some((_, before)), Some(after)) = (before, after) else { return };
        if let Some(undone) = in_force::undone_settings(before, after, self.owner_chain.own_template()) {
            self.news.notices.push(notices::settings_undone(&undone, &self.names()));
        }
    }

    fn note_refresh(&mut self, news: RefreshNews, now: Time) {
        if let Some(dependents) = self.policy.in_force().and_then(|in_force| in_force.policy.dependents.as_ref()) {
            let names = self.names();
            let authors = self.sources.authors();
            self.news.notices.extend(notices::refresh_news(&news, &dependents.source, &authors, &names));
        }
        self.refresher.hear(news, &mut self.memory.ledger, now);
    }

    fn read_settings(&mut self) {
        self.memory.workload = self.owner_chain.followed().cloned();
        self.policy.read(&self.owner_chain, &mut self.memory.good_settings);
        self.forget_what_is_not_watched();
    }

    fn forget_what_is_not_watched(&mut self) {
        let Some(InForce { policy, .. }) = self.policy.in_force() else { return };
        self.turns.follow(policy, self.owner_chain.followed());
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
            Err(cause) => self.news.notices.push(notices::unchecked(source, &cause)),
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
        let Some((kind, workload)) = self.owner_chain.workload() else { return };
        let annotations = &workload.template().metadata.annotations;
        let change = LastChange::of(annotations).filter(|change| change.time <= now + FAR_FUTURE);
        if let (Some(change), Some(checksum)) = (change, annotations.get(CHECKSUM)) {
            let inherited = self.owner_chain.pod.as_ref().and_then(rollouts::inherited);
            self.memory.note_rollout(change.time, checksum.clone(), inherited);
        }
        let action = self.policy.in_force().map(|in_force| &in_force.policy.settings.action);
        if action.is_some_and(|action| Delivery::of(action, Some(kind)) == Delivery::Restart) {
            let restarted = workload.spec.restart_at.filter(|time| *time <= now + FAR_FUTURE);
            self.memory.last_rollout = self.memory.last_rollout.max(restarted);
        }
        let landed = self.memory.attempt.take_if(|ours| annotations.get(LAST_CHANGE) == Some(&ours.last_change));
        self.news.notices.extend(landed.as_ref().map(notices::rolled));
    }

    /// Takes the outcome of an order that a step gave.
    pub fn finish(&mut self, job: &Job, outcome: Outcome, now: Time) {
        if let Job::WriteLease(lease) = job {
            return self.turns.finish(lease, outcome, &self.acting, now);
        }
        let names = self.names();
        let told = |acting: &Acting| acting.setback(job).and_then(|setback| notices::command_failed(setback, &names));
        let told_before = told(&self.acting);
        let Some(sent) = self.acting.finish(job, &outcome, now) else { return };
        let repeated = told(&self.acting).filter(|notice| told_before.is_some_and(|before| before.id == notice.id));
        if outcome.as_ref().is_err_and(|failure| *failure != Failure::Outdated) {
            self.news.failed_again.extend(repeated.map(|notice| notice.reason));
        }

        match (&sent.command, outcome) {
            (Command::Roll(patch), Ok(_)) => {
                let inherited = self.owner_chain.pod.as_ref().and_then(rollouts::inherited);
                self.memory.note_rollout(sent.at, patch.checksum.clone(), inherited);
                self.news.notices.extend(self.memory.attempt.take().as_ref().map(notices::rolled));
            }
            (Command::Revert(_), Ok(_)) => self.news.notices.push(notices::reverted(&sent)),
            (Command::Evict { .. }, Ok(_)) => {
                self.news.notices.push(notices::failed_pod_evicted(&sent, &names));
            }
            (Command::Reload(receiver, reload), outcome) => self.finish_reload(&sent, receiver, reload, outcome, now),
            (Command::Locate(process), Ok(reach)) => self.reach.note_look(process, reach),
            _ => {}
        }
    }

    /// A reload moves the baseline only of the containers that it reached.
    fn finish_reload(&mut self, sent: &Sent, receiver: &ReloadReceiver, reload: &Reload, outcome: Outcome, now: Time) {
        let span = Span { from: sent.at, to: now + Duration::from_nanos(1) };
        match (reload, outcome) {
            (_, Ok(reach)) => {
                for container in sent.containers.iter().filter(|container| reach.includes(container)) {
                    self.memory.baseline.note_reload(container, span);
                }
                if let (ReloadReceiver::Default, Reload::Signal { process, .. }) = (receiver, reload) {
                    self.reach.note_signal(process, reach);
                }
                let has_siblings = self.owner_chain.workload().is_some_and(|(_, workload)| workload.replicas() > 1);
                if let Some(access) = self.turns.missing_access().filter(|_| has_siblings) {
                    self.news.notices.push(notices::without_turns(access));
                }
                let in_turn = self.owner_chain.pod.as_ref().filter(|_| has_siblings && self.turns.paces_reloads());
                let in_turn = in_turn.map(|pod| pod.metadata.name.as_str());
                self.news.notices.push(notices::reloaded(sent, receiver, reload, in_turn));
            }
            (Reload::Http(_), Err(Failure::Refused(_) | Failure::Unanswered(..))) => {
                for container in &sent.containers {
                    self.memory.baseline.note_failed_reload(container, span);
                }
            }
            (_, Err(_)) => {}
        }
    }

    /// Decides on all that has been observed by `now`.
    pub fn step(&mut self, now: Time) -> Step {
        let mut step = std::mem::take(&mut self.news);
        self.refresher.wanted = None;
        let mut alarm = Alarm::new(now);
        let names = self.names();
        step.notices
            .extend(self.troubles().filter_map(|(subject, trouble)| notices::trouble(subject, trouble, &names)));
        if let Some(in_force) = self.policy.in_force() {
            step.notices.extend(notices::about_the_settings(in_force, &self.owner_chain));
        }
        if let Some(mut assessment) = self.assess(now) {
            step.orders = self.consider_the_others(&mut assessment, &mut alarm);
            self.consider_the_dependents(&mut assessment, &mut alarm);
            self.consider_the_capacity(&mut assessment);
            for until in assessment.decision.holds.iter().filter_map(|held| held.until) {
                alarm.wake_by(until);
            }
            self.vouch(&mut alarm);
            self.note_whether_the_dependency_matters(&assessment);
            step.orders.extend(self.dispatch(&assessment, &mut alarm));
            let known = Known::gather(&self.owner_chain, &self.sources, &self.policy, &self.reach, now);
            step.eviction = known.and_then(|known| Dispatch { known, assessment: &assessment }.eviction());
            step.notices.extend(self.explain(&assessment, &names, &mut alarm));
            step.assessment = Some(assessment);
        }
        self.forget_deleted_sources(now);
        let refresh = step.assessment.as_ref().and_then(|assessment| assessment.refresh.as_ref());
        let unrefreshed_since = refresh.filter(|refresh| refresh.is_on_its_way()).map(|refresh| refresh.since);
        step.stale_since = self.memory.pending.as_ref().map(|pending| pending.since).or(unrefreshed_since);
        step.wake = alarm.wake;
        step
    }

    fn troubles(&self) -> impl Iterator<Item = (&WatchSubject, &Trouble)> {
        let only_reloads = self.in_force().is_some_and(|it| it.policy.settings.reloads() && !it.policy.may_roll());
        let does_without_its_rollout = only_reloads && self.owner_chain.lacks_its_rollout();
        let matters = move |subject: &WatchSubject| !does_without_its_rollout || *subject != WatchSubject::Workload;
        let around = self.owner_chain.watch_health.troubles().filter(move |(subject, _)| matters(subject));
        around.chain(self.sources.watch_health.troubles()).chain(self.turns.watch_health.troubles())
    }

    fn consider_the_capacity(&self, assessment: &mut Assessment) {
        if let Some(in_force) = self.policy.in_force().filter(|_| self.overview.is_at_capacity) {
            assessment.decision.hold_the_rollout(Hold::Capacity, &in_force.policy.settings, &assessment.work);
        }
    }

    /// `None` until the pod, its settings and all its sources have been read.
    fn assess(&mut self, now: Time) -> Option<Assessment> {
        let known = Known::gather(&self.owner_chain, &self.sources, &self.policy, &self.reach, now)?;
        let missing = self.missing.find(&known.in_force.policy, &self.sources, &self.memory.baseline);
        let mut assessment = known.assess(missing, &mut self.memory, &mut self.acting);
        rollouts::note_what_outdates_the_pod(known, &assessment, &mut self.memory);
        assessment.revert = rollouts::consider_a_revert(known, &assessment, &self.memory);
        Some(assessment)
    }

    /// Adds how the workload's rollout is going, and holds what must wait for a turn. Returns the writes to Leases.
    fn consider_the_others(&mut self, assessment: &mut Assessment, alarm: &mut Alarm) -> Vec<Order> {
        let Some(known) = Known::gather(&self.owner_chain, &self.sources, &self.policy, &self.reach, alarm.now) else {
            return Vec::new();
        };
        let workload = self.owner_chain.workload().filter(|_| known.pod.metadata.deletion_timestamp.is_none());
        self.progress.was_ready |= self.overview.was_ready;
        assessment.has_never_worked = self.progress.has_never_worked(known.pod);
        assessment.self_eviction = rollouts::self_eviction(known, assessment);
        assessment.stall = workload.and_then(|workload| self.progress.check(known.pod, workload, assessment, alarm));
        let is_being_replaced = assessment.self_eviction.is_some()
            && self.acting.setback(&Job::Evict(known.pod.metadata.name.clone())).is_none();
        // A signal that ends the program is no crash, and a reload that breaks it fails the pod's turn.
        let has_reloaded = self.memory.baseline.last_reload().is_some();
        assessment.stall.take_if(|stall| is_being_replaced || (*stall == Stall::Crashing && has_reloaded));
        let is_evicting = self.overview.is_evicting;
        self.turns.step(
            TurnContext { known, acting: &self.acting, progress: &self.progress, is_evicting },
            assessment,
            alarm,
        )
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

    /// Adds the refresh that is owed, and lets the rollout wait for the dependents.
    fn consider_the_dependents(&mut self, assessment: &mut Assessment, alarm: &mut Alarm) {
        let Some(known) = Known::gather(&self.owner_chain, &self.sources, &self.policy, &self.reach, alarm.now) else {
            return;
        };
        assessment.refresh = self.refresher.step(known, assessment, &mut self.memory.ledger, alarm);
        let policy = &known.in_force.policy;
        if policy.dependents.is_none() {
            self.sync_wait = SyncWait::default();
            return;
        }
        let is_refreshing = assessment.refresh.as_ref().is_some_and(|refresh| !refresh.is_failing);
        let wait = Wait { is_refreshing, sync_timeout: policy.settings.sync_timeout };
        self.sync_wait.apply(&mut assessment.decision, wait, &mut self.memory.ready_since, alarm.now);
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

    fn dispatch(&mut self, assessment: &Assessment, alarm: &mut Alarm) -> Vec<Order> {
        // Which containers need a rollout depends on where the signal arrives, so nothing is done before that is known.
        if self.acting.is_in_flight(&Job::Locate) {
            return Vec::new();
        }
        let look = self.process_to_locate(assessment, alarm);
        let Some(known) = Known::gather(&self.owner_chain, &self.sources, &self.policy, &self.reach, alarm.now) else {
            return Vec::new();
        };
        let dispatch = Dispatch { known, assessment };
        if let Some(process) = look {
            let command = Command::Locate(process);
            self.acting.send(dispatch.sent(command.clone()));
            return vec![Order { command, preconditions: Vec::new(), spares: Vec::new() }];
        }
        let orders = dispatch.orders(&mut self.acting, alarm);
        for order in &orders {
            if let Command::Roll(patch) = &order.command {
                let message = notices::rollout_message(&assessment.work);
                self.memory.attempt = Some(Attempt { last_change: patch.last_change.clone(), message });
            }
        }
        orders
    }

    fn process_to_locate(&mut self, assessment: &Assessment, alarm: &mut Alarm) -> Option<String> {
        let (pod, in_force) = (self.owner_chain.pod.as_ref()?, self.policy.in_force()?);
        let signal = Job::Reload(ReloadReceiver::Default);
        let retry = Some(self.acting.tries(&signal)).filter(|_| self.acting.is_due(&signal, Duration::ZERO, alarm));
        self.reach.take_a_look(&in_force.policy, pod, assessment.pending.as_ref()?.fingerprint, retry)
    }

    fn explain(&self, assessment: &Assessment, names: &Names, alarm: &mut Alarm) -> Vec<Notice> {
        let (Some(pod), Some(in_force)) = (&self.owner_chain.pod, self.policy.in_force()) else { return Vec::new() };
        let is_terminating = pod.metadata.deletion_timestamp.is_some();
        let facts = NoticeFacts {
            names,
            in_force,
            assessment,
            workload: self.owner_chain.workload(),
            immutable: &self.memory.immutable,
            is_terminating,
        };
        let mut notices = notices::about(&facts, alarm);
        // A reload that fails in the pod's turn halts the others, and that notice says it all.
        let has_a_turn = assessment.reload_turns.as_ref().is_some_and(|view| view.own.is_some());
        let setbacks = self.acting.setbacks().filter(|setback| !has_a_turn || setback.programs_refusal().is_none());
        notices.extend(setbacks.filter_map(|setback| notices::command_failed(setback, names)));
        notices.extend(notices::about_the_dependents(assessment, self.sync_wait.activity.as_ref(), names));
        notices
    }

    /// Frees the watch and the history of each source that only a name pattern brought in, and that is long gone.
    fn forget_deleted_sources(&mut self, now: Time) {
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

    /// What must be observed now.
    pub fn wanted(&self) -> Wanted {
        let watches = sources::wanted(&self.owner_chain, self.policy.in_force().map(|in_force| &in_force.policy));
        Wanted {
            dependency: self.dependency.clone(),
            refresh: self.refresher.wanted.clone(),
            activity: self.sync_wait.is_wanted,
            leases: self.turns.leases(),
            holder: self.turns.silent_holder(),
            ..watches
        }
    }

    /// `None` until the settings have been read.
    pub fn in_force(&self) -> Option<&InForce> {
        self.policy.in_force()
    }

    /// Whether its patch has landed, and the workload that it knows is still the one from before.
    pub fn awaits_its_patch(&self) -> bool {
        self.owner_chain.workload().is_some_and(|(_, workload)| self.acting.has_patched(workload))
    }

    pub fn has_read_its_leases(&self) -> bool {
        self.turns.has_read_all()
    }

    pub fn names(&self) -> Names {
        Names::of(&self.owner_chain)
    }

    pub fn knows_its_owner(&self) -> bool {
        !matches!(self.owner_chain.ownership(), Ownership::Unknown)
    }

    /// What Events are about: the workload, or else the pod.
    pub fn event_target(&self) -> Option<Owner> {
        self.owner_chain.event_target()
    }

    /// `step` is the latest. Only the observers know when each object was last heard of.
    pub fn status(&self, step: &Step) -> ConfigStatus {
        let assessment = step.assessment.as_ref();
        let is_halted = |view: &Option<TurnView>| view.as_ref().map(|view| view.failed.is_some());
        let mut objects = BTreeMap::new();
        for (subject, version) in self.versions().into_iter().filter(|_| step.is_settled()) {
            objects
                .insert(subject.to_string(), ObjectStatus { version: version.parse().ok(), ..ObjectStatus::default() });
        }
        let watched = self.in_force().into_iter().flat_map(|in_force| in_force.policy.sources.keys());
        for source in watched.filter(|source| self.sources.is_refused(source)) {
            objects.entry(source.to_string()).or_default().is_refused = true;
        }
        ConfigStatus {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            is_judged: step.is_settled(),
            stale_since: step.stale_since,
            hold: step.hold(),
            doubt: assessment.and_then(|assessment| assessment.work.doubt.clone()),
            stall: assessment.and_then(|assessment| assessment.stall),
            rollout_failed: step.rollout_has_failed(),
            failed_tries: self.acting.failed_tries(),
            last_reload: self.memory.baseline.last_reload(),
            reloads_halted: assessment.and_then(|assessment| is_halted(&assessment.reload_turns)),
            group_halted: assessment.and_then(|assessment| is_halted(&assessment.group_turns)),
            objects,
        }
    }

    /// The resource version of each object that the last step reconciled.
    fn versions(&self) -> Vec<(WatchSubject, &str)> {
        let mut versions = Vec::new();
        versions.extend(self.owner_chain.pod.iter().map(|pod| (WatchSubject::Pod, &*pod.metadata.resource_version)));
        let workload = self.owner_chain.workload();
        versions.extend(workload.map(|(_, workload)| (WatchSubject::Workload, &*workload.metadata.resource_version)));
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
