//! One served workload: the state that the controller keeps of it, and what the cluster holds of it now.
//!
//! At rest that state is a few names. While something is going on, it has a reconciler too.

use std::{collections::BTreeMap, mem::take};

use super::{
    FleetSettings, ReconcileResult, Summary, WorkloadKey,
    cached_pod::CachedPod,
    copies::{self, CopyWrites},
    dry_run::DryRun,
    object_cache::{Annotated, Inventory, ResolvedWorkload, SettingsTimes},
    pins::{PinPolicy, Pins},
    pod_sets::{ActiveState, PodSet},
    records::{Shard, WorkloadRecord},
    source_cache::{Lookup, SourceCache, is_a_copy, resolve},
    work_queue::CountedRollout,
};
use crate::{
    decide::{
        Step,
        assessment::Assessment,
        baseline::history::ServedSince,
        hold::Hold,
        input::{Observation, Wanted, WantedObject},
        notices,
        output::{Alarm, Command},
        rollback::PinFacts,
    },
    model::{
        clock::Time,
        digest::Digest,
        meta::Owner,
        notice::{Notice, Reason},
        source::Source,
        stamp::LastChange,
    },
    policy::{Policy, defaults::Defaults, peers::asks_for_jobs},
    workload::{Job, Workload, WorkloadKind, WorkloadName},
};

/// A source can refer to Secrets, and those can bring in other pods' differences. Nothing goes deeper.
const MOST_UPDATES: usize = 5;

/// What the controller holds in memory for one served workload.
#[derive(Default)]
pub struct WorkloadState {
    pub shard: Shard,
    pub record: WorkloadRecord,
    pub active: Option<Box<ActiveState>>,
    pub copy_writes: CopyWrites,
    dry_run: Option<Box<DryRun>>,
    /// The sources that it watches, as it names them, each with a digest of the ways in which it does.
    subscriptions: Box<[(Source, Digest)]>,
    /// The workload as it was last reconciled.
    reconciled: Option<ResolvedWorkload>,
    told: Box<[Digest]>,
    /// Set while a rollout that the controller began is in progress.
    rollout: Option<Box<CountedRollout>>,
}

impl WorkloadState {
    pub fn new(key: &WorkloadKey, record: WorkloadRecord) -> Self {
        Self { shard: Shard::of_a_workload(key), rollout: record.rollout.clone(), record, ..Self::default() }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.subscriptions.iter().map(|(source, _)| source)
    }

    /// Whether this leader has reconciled it, with all its sources read.
    pub fn has_been_reconciled(&self) -> bool {
        self.reconciled.is_some() || !self.told.is_empty()
    }

    /// Forgets a rollout that is over, and returns whether the workload takes a place under the cap on rollouts.
    pub fn track_the_rollout(&mut self, view: &WorkloadView<'_>, alarm: &mut Alarm) -> bool {
        let evicting = self
            .active
            .as_ref()
            .and_then(|active| active.reconciler.evictor.moving_until(view.settings.progress_deadline));
        let is_evicting = evicting.is_some_and(|until| !alarm.is_due(until));
        if !self.active.as_ref().is_some_and(|active| active.reconciler.is_patching(view.workload.as_ref())) {
            self.rollout.take_if(|rollout| !rollout.is_in_progress(view, alarm));
        }
        self.record.rollout = self.rollout.clone().filter(|_| view.settings.max_rollouts.is_some());
        is_evicting || self.rollout.is_some()
    }

    pub fn reconcile(
        &mut self,
        view: &WorkloadView<'_>,
        source_cache: &mut SourceCache,
        alarm: &mut Alarm,
    ) -> ReconcileResult {
        let mut active =
            self.active.take().unwrap_or_else(|| Box::new(ActiveState::new(&self.record, view.settings, alarm.now)));
        let mut result = ReconcileResult { owner: view.owner.clone(), ..ReconcileResult::default() };
        let pin_policy = PinPolicy::of(view);
        let for_the_pins = pin_policy.as_ref().map(|it| it.wanted(self.record.pins.as_deref())).unwrap_or_default();
        result.is_waiting = !self.update_pod_sets(&mut active, view, &for_the_pins, source_cache, alarm.now);
        if !result.is_waiting {
            self.follow_the_neighbours(&mut active, view);
            let pins = pin_policy.as_ref().map(|of| Pins { of, cache: source_cache });
            self.follow_the_pins(pins, &mut active.pod_sets, alarm.now);
            let mut step = active.reconcile(view, alarm.now);
            alarm.wake = step.wake;
            let record = self.record.pins.as_deref_mut();
            let upkeep = pins.map(|pins| copies::upkeep(pins, &active.pod_sets, &step, record, alarm.now));
            let copies::Upkeep { writes, notices } = upkeep.unwrap_or_default();
            result.copy_writes = self.copy_writes.due(writes, alarm);
            step.notices.extend(notices.into_iter().chain(self.copy_writes.notices().cloned()));
            if view.settings.scope.is_a_dry_run {
                let dry_run = self.dry_run.get_or_insert_default();
                let (notice, hold) = dry_run.step(&active.pod_sets, &step, view.workload.as_ref(), alarm).unzip();
                step.notices.extend(notice);
                result.not_done = hold.map(|hold| hold.map_or("rollout", Hold::name));
            }
            result.statuses = active.statuses(&step, alarm.now);
            result.summary = Summary::of(&step);
            result.notices = self.news(&active, view, &step);
            (result.orders, result.failed_again) = (take(&mut step.orders), take(&mut step.failed_again));
            self.reconciled.clone_from(&view.resolved);
            if !active.pod_sets.is_empty() {
                active.keep(&mut self.record);
                self.record.served.retain(|(source, _)| self.subscriptions.iter().any(|(its, _)| its == source));
            }
            self.keep_the_evidence(view, source_cache);
            if result.orders.iter().any(|order| matches!(order.command, Command::Roll(_))) {
                self.rollout = view.workload.as_ref().map(|it| Box::new(CountedRollout::new(it, alarm.now)));
            }
            if alarm.wake.is_none() && is_at_rest(&active, view, &step) {
                return result;
            }
        } else if !active.has_stepped && !active.reconciler.evictor.is_busy {
            return result;
        }
        result.extra_watches = active.extra_watches();
        self.active = Some(active);
        result
    }

    fn follow_the_neighbours(&mut self, active: &mut ActiveState, view: &WorkloadView<'_>) {
        let policies: Vec<_> = active.pod_sets.iter().filter_map(|pod_set| pod_set.state.in_force()).collect();
        if policies.iter().any(|in_force| !in_force.policy.stores.is_empty()) {
            self.record.stores_since.get_or_insert(view.served_since.time);
        } else if !policies.is_empty() {
            self.record.stores_since = None;
        }
        for pod_set in &mut active.pod_sets {
            pod_set.tell_of_the_neighbours(view.inventory, self.record.stores_since);
        }
    }

    fn follow_the_pins(&mut self, pins: Option<Pins<'_>>, pod_sets: &mut [PodSet], now: Time) {
        if let Some(pins) = pins {
            let was_watching = self.has_been_reconciled();
            pins.follow_the_template(&mut self.record.pins, was_watching, now);
            pins.tell(pod_sets, self.record.pins.as_deref());
        } else if self.record.pins.take().is_some() {
            for pod_set in pod_sets {
                pod_set.state.sources.pins = PinFacts::default();
            }
        }
    }

    /// Records what the watch has shown of each pod whose times leave open which state of a source it got.
    fn keep_the_evidence(&mut self, view: &WorkloadView<'_>, source_cache: &SourceCache) {
        let sources: Vec<_> =
            self.sources().filter_map(|it| source_cache.entries.get(&resolve(it, view.key))).collect();
        let ambiguous =
            view.pods.iter().filter(|pod| sources.iter().any(|it| it.history.is_ambiguous_for(&pod.exposure)));
        let alive = ambiguous.filter(|pod| !pod.is_terminating);
        self.record.pods = alive.filter_map(|pod| Some((pod.uid.as_str().into(), pod.evidence()?))).collect();
    }

    /// Brings the pod sets up to date. Returns whether every source has been read.
    ///
    /// Which pods are alike depends on the sources, and which sources are watched depends on the pods. So this
    /// repeats.
    fn update_pod_sets(
        &mut self,
        active: &mut ActiveState,
        view: &WorkloadView<'_>,
        for_the_pins: &[(Source, WantedObject)],
        source_cache: &mut SourceCache,
        now: Time,
    ) -> bool {
        for pod_set in &mut active.pod_sets {
            pod_set.state.inherit(&view.defaults);
            pod_set.tell_of_the_pod(view.key, view.inventory, now);
        }
        let mut wanted = Vec::new();
        for _ in 0..MOST_UPDATES {
            active.group_pods(view, &self.sources().collect::<Vec<_>>(), source_cache, &self.record, now);
            for pod_set in &mut active.pod_sets {
                pod_set.tell_of_the_workload(self.reconciled.as_ref(), view.resolved.as_ref(), now);
                self.remind_of_matching_names(pod_set, now);
                let served_since = |source: &Source| self.record.served_since(source).unwrap_or(view.served_since);
                while pod_set.tell_of_the_sources(view.key, source_cache, served_since, now) {}
            }
            wanted = active.pod_sets.iter().flat_map(|pod_set| pod_set.state.wanted().objects).collect();
            wanted.extend_from_slice(for_the_pins);
            // A workload whose pods are all being replaced goes on watching what it did.
            if (active.pod_sets.is_empty() && wanted.is_empty()) || !self.subscribe(view, &wanted, source_cache, now) {
                break;
            }
            active.pod_sets.iter_mut().for_each(PodSet::forget_the_sources);
        }
        !wanted.iter().any(|(source, object)| matches!(source_cache.look_up(view.key, source, object), Lookup::Unread))
    }

    /// A new pod set would otherwise find the sources of Reloader's name patterns only after a list.
    fn remind_of_matching_names(&self, pod_set: &mut PodSet, now: Time) {
        if pod_set.state.memory.baseline.sources.is_empty() {
            for (source, _) in &self.record.served {
                pod_set.state.observe(Observation::Discovered(source.clone()), now);
            }
        }
    }

    /// Returns whether that differs from what it watched before.
    fn subscribe(
        &mut self,
        view: &WorkloadView<'_>,
        wanted: &[(Source, WantedObject)],
        source_cache: &mut SourceCache,
        now: Time,
    ) -> bool {
        let ways: BTreeMap<_, _> = wanted
            .iter()
            .map(|(source, object)| ((source.clone(), Digest::of(format!("{object:?}"))), object))
            .collect();
        if ways.keys().eq(&self.subscriptions) {
            return false;
        }
        self.unsubscribe(view.key, source_cache, now);
        for ((source, _), object) in &ways {
            source_cache.subscribe(view.key, source, object);
            if self.record.served_since(source).is_none() && !is_a_copy(source) {
                self.record.served.reserve_exact(1);
                self.record.served.push((source.clone(), view.served_since));
            }
        }
        self.subscriptions = ways.into_keys().collect();
        true
    }

    pub fn unsubscribe(&self, key: &WorkloadKey, source_cache: &mut SourceCache, now: Time) {
        self.sources().for_each(|source| source_cache.unsubscribe(key, source, now));
    }

    /// The notices that the last look did not have.
    fn news(&mut self, active: &ActiveState, view: &WorkloadView<'_>, step: &Step) -> Vec<Notice> {
        let mut policies = active.pod_sets.iter().filter_map(|pod_set| Some(&pod_set.state.in_force()?.policy));
        let is_idle = view.annotated != Annotated::ForReroll && policies.all(Policy::watches_nothing);
        let unrecorded = (view.is_unrecorded && step.stale_since().is_some()).then(notices::unrecorded);
        let without_jobs = (view.is_a_cron_job() && !view.settings.scope.creates_jobs).then(notices::without_jobs);
        let last_job = self.record.last_job.as_deref().and_then(LastChange::of);
        let is_the_last = |job: &&Job| last_job.is_some() && job.change() == last_job;
        let failed_job = view.inventory.failed_jobs.values().find(is_the_last).and_then(notices::job_failed);
        let all = step.notices.iter().chain(&unrecorded).chain(&without_jobs).chain(&failed_job);
        let (mut told, mut news) = (Vec::new(), Vec::new());
        for notice in all.filter(|notice| !is_idle || notice.reason != Reason::Watching) {
            if !told.contains(&notice.id) {
                told.push(notice.id);
                news.extend((!self.told.contains(&notice.id)).then(|| notice.clone()));
            }
        }
        self.told = told.into();
        news
    }
}

/// Whether a new reconciler would know all that this one does.
fn is_at_rest(active: &ActiveState, view: &WorkloadView<'_>, step: &Step) -> bool {
    let reconciler = &active.reconciler;
    let watches_nothing_else = Wanted { leases: [].into(), ..active.extra_watches() } == Wanted::default();
    let is_idle = watches_nothing_else && reconciler.turns.has_read_all() && reconciler.memory.ledger.is_none();
    let is_acting = reconciler.has_orders_in_flight()
        || reconciler.is_patching(view.workload.as_ref())
        || reconciler.evictor.is_busy;
    let is_quiet = |assessment: &Assessment| {
        let has_findings = assessment.gate.as_ref().is_some_and(|gate| !gate.findings.is_empty());
        let has_a_turn = assessment.group_turns.as_ref().is_some_and(|view| view.own.is_some());
        assessment.stall.is_none() && assessment.revert.is_none() && !has_findings && !has_a_turn
    };
    is_idle && !is_acting && step.is_settled() && step.stale_since().is_none() && step.assessments().all(is_quiet)
}

/// What the cluster holds of one workload now.
pub struct WorkloadView<'a> {
    pub key: &'a WorkloadKey,
    pub settings: &'a FleetSettings,
    pub inventory: &'a Inventory,
    pub defaults: Defaults,
    /// `None` under an owner that reroll cannot roll.
    pub resolved: Option<ResolvedWorkload>,
    pub workload: Option<Workload>,
    pub owner: Owner,
    pub pods: Vec<CachedPod>,
    pub annotated: Annotated,
    /// Under the cap on rollouts.
    pub has_room: bool,
    pub settings_times: SettingsTimes,
    /// Since when it is served, for a source that its record does not have yet.
    pub served_since: ServedSince,
    /// Set if a record that it needs cannot be stored.
    pub is_unrecorded: bool,
}

impl<'a> WorkloadView<'a> {
    /// `None` if the controller does not serve that owner.
    pub fn of(
        key: &'a WorkloadKey,
        inventory: &'a Inventory,
        settings: &'a FleetSettings,
        defaults: Defaults,
    ) -> Option<Self> {
        let Some(resolved) = inventory.resolve_workload(&key.uid) else {
            return Self::of_other_owner(key, inventory, settings, defaults);
        };
        let annotated = resolved.parts().map(|part| part.annotated).max()?;
        let is_asked_for =
            annotated != Annotated::No || defaults.opt_in() || settings.scope.form_in(&key.namespace).watches_all();
        // The copies of a workload that has opted out must follow their sources, until its pods are gone.
        let has_copies = || inventory.shapes_of(&key.uid).any(|shape| !shape.pins.is_empty());
        if !(is_asked_for || has_copies()) || resolved.parts().any(|part| part.has_sidecar) {
            return None;
        }
        let workload = resolved.workload();
        let template = &workload.template().metadata.annotations;
        if workload.kind == WorkloadKind::CronJob && !asks_for_jobs(&workload.metadata.annotations, template) {
            return None;
        }
        let owner = workload.as_owner();
        Some(Self {
            key,
            settings,
            inventory,
            defaults,
            settings_times: resolved.parts().map(|part| part.settings_times).max()?,
            served_since: ServedSince::default(),
            resolved: Some(resolved),
            workload: Some(workload),
            owner,
            pods: inventory.pods_of(&key.uid),
            annotated,
            has_room: true,
            is_unrecorded: false,
        })
    }

    /// Such pods go by their own annotations. Those of a peer ask for a rollout, which cannot be had here.
    fn of_other_owner(
        key: &'a WorkloadKey,
        inventory: &'a Inventory,
        settings: &'a FleetSettings,
        defaults: Defaults,
    ) -> Option<Self> {
        inventory.shapes_of(&key.uid).find(|shape| shape.annotated == Annotated::ForReroll)?;
        let mut pods = inventory.pods_of(&key.uid);
        pods.retain(|pod| pod.shape.annotated == Annotated::ForReroll);
        let owner = inventory.top(pods.first()?).filter(|owner| WorkloadName::of(owner).is_none())?;
        Some(Self {
            key,
            settings,
            inventory,
            defaults,
            settings_times: pods.iter().map(|pod| pod.shape.settings_times).min()?,
            served_since: ServedSince::default(),
            resolved: None,
            workload: None,
            owner,
            pods,
            annotated: Annotated::ForReroll,
            has_room: true,
            is_unrecorded: false,
        })
    }

    pub fn is_a_cron_job(&self) -> bool {
        self.workload.as_ref().is_some_and(|workload| workload.kind == WorkloadKind::CronJob)
    }

    /// How many pods the owner wants, if it says.
    pub fn replicas(&self) -> Option<u32> {
        let of_a_replica_set = || Some(self.inventory.replica_set(&self.owner)?.replicas);
        self.workload.as_ref().map(Workload::replicas).or_else(of_a_replica_set)
    }
}
