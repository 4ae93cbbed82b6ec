//! The reconcilers of one workload: which pods share one, and how their orders become one set of requests.
//!
//! The reconciler of a [`PodSet`] is told from the controller's caches what a sidecar in one of its pods would have
//! seen.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    PodSetResult, WorkloadKey,
    evictor::{Candidate, EvictionFacts, Evictor},
    object_cache::{CachedPod, Inventory, PodHealth, ResolvedWorkload, Shape},
    records::{RevisionRecord, WorkloadRecord},
    source_cache::{Lookup, SourceCache, resolve},
    workload::WorkloadView,
};
use crate::{
    decide::{
        PodReconciler, Step,
        baseline::{
            Inherited,
            history::{Exposure, ServedSince},
            starts::Starts,
        },
        input::{Observation, OriginName, Trouble, Wanted, WatchSubject},
        memory::Memory,
        output::{Alarm, Failure, Job, Order, Outcome, Precondition},
        status::ConfigStatus,
    },
    model::{clock::Time, source::Source},
    policy::action::Action,
};

/// The part of a workload's state that exists only while something is going on.
#[derive(Default)]
pub struct ActiveState {
    pub pod_sets: Vec<PodSet>,
    pub evictor: Evictor,
    /// Whether its reconcilers have taken a step. Until then they know nothing that could not be told to others.
    pub has_stepped: bool,
    /// How many pod sets it has had.
    sets_created: u64,
    /// The pods whose reconcilers have ordered each job. It is carried out once, for the first.
    in_flight: BTreeMap<Job, Vec<Box<str>>>,
}

impl ActiveState {
    pub fn new(record: &WorkloadRecord, now: Time) -> Self {
        Self { evictor: Evictor::new(record.evictions.as_deref().cloned(), now), ..Self::default() }
    }

    /// Sorts the pods into sets of like pods, and drops the sets that are no longer needed.
    ///
    /// `sources` are those that the workload watches.
    pub fn group_pods(
        &mut self,
        view: &WorkloadView<'_>,
        sources: &[&Source],
        source_cache: &SourceCache,
        record: &WorkloadRecord,
        now: Time,
    ) {
        let mut alike: BTreeMap<PodSetKey<'_>, Vec<&CachedPod>> = BTreeMap::new();
        let mut oldest_first: Vec<&CachedPod> = view.pods.iter().copied().filter(|pod| !pod.is_terminating).collect();
        oldest_first.sort_by_key(|pod| pod.created);
        for pod in oldest_first {
            alike.entry(pod_set_key(pod, view, sources, source_cache)).or_default().push(pod);
        }
        let mut unserved: BTreeMap<&str, &[&CachedPod]> =
            alike.values().flat_map(|pods| pods.iter().map(|pod| (&*pod.uid, pods.as_slice()))).collect();
        for pod_set in &mut self.pod_sets {
            let pods = unserved.get(&*pod_set.uid).copied().unwrap_or_default();
            for pod in pods {
                unserved.remove(&*pod.uid);
            }
            pod_set.set_members(pods);
        }
        // By age and name, so that the same pods always get the same sets in the same order.
        let mut rest: Vec<&Vec<&CachedPod>> =
            alike.values().filter(|pods| unserved.contains_key(&*pods[0].uid)).collect();
        rest.sort_by_key(|pods| (pods[0].created, &pods[0].name));
        for pods in rest {
            self.sets_created += 1;
            let revision = &pods[0].shape.revision;
            let sibling = self.pod_sets.iter().find(|other| self.has_stepped && other.revision == *revision);
            let mut pod_set =
                PodSet::new(pods[0], self.sets_created, sibling, record.by_revision.get(revision).cloned(), view);
            pod_set.set_members(pods);
            pod_set.tell_of_the_pod(view.key, view.inventory, now);
            self.pod_sets.push(pod_set);
        }
        let has_ordered = |pod_set: &PodSet| self.in_flight.values().flatten().any(|uid| *uid == pod_set.uid);
        self.pod_sets.retain(|pod_set| !pod_set.members.is_empty() || pod_set.has_news || has_ordered(pod_set));
    }

    /// Has each reconciler take a step. Returns their results, and the orders to carry out.
    pub fn step(&mut self, view: &WorkloadView<'_>, alarm: &mut Alarm) -> (Vec<PodSetResult>, Vec<Order>) {
        self.has_stepped = true;
        let (mut set_results, mut orders) = (Vec::new(), Vec::new());
        for pod_set in &mut self.pod_sets {
            pod_set.reconciler.overview.is_at_capacity = !view.has_room;
            pod_set.reconciler.overview.is_evicting = self.evictor.is_busy;
            let mut step = pod_set.reconciler.step(alarm.now);
            pod_set.has_news = false;
            if pod_set.members.is_empty() {
                step.notices.retain(|notice| notice.reason.is_an_outcome());
                (step.assessment, step.stale_since, step.eviction) = (None, None, None);
                step.orders.clear();
            }
            for order in step.orders.drain(..) {
                let askers = self.in_flight.entry(order.command.job()).or_default();
                askers.push(pod_set.uid.clone());
                if askers.len() == 1 {
                    orders.push(with_fewer_reads(order, pod_set.members.len()));
                }
            }
            if let Some(wake) = step.wake {
                alarm.wake_by(wake);
            }
            set_results.push(PodSetResult { pods: pod_set.members.clone(), step, status: ConfigStatus::default() });
        }
        orders.extend(self.evict(view, &mut set_results, alarm));
        for (set_result, pod_set) in set_results.iter_mut().zip(&self.pod_sets) {
            set_result.status = pod_set.status(&set_result.step, alarm.now);
        }
        (set_results, orders)
    }

    fn evict(&mut self, view: &WorkloadView<'_>, set_results: &mut [PodSetResult], alarm: &mut Alarm) -> Vec<Order> {
        let evicting = self.pod_sets.iter().find_map(|pod_set| {
            let settings = &pod_set.reconciler.in_force()?.policy.settings;
            (settings.action == Action::Evict).then(|| (settings, pod_set.reconciler.names()))
        });
        let Some((settings, names)) = evicting else {
            // While the only pod is being replaced, no reconciler knows the settings.
            if self.pod_sets.iter().any(|pod_set| pod_set.reconciler.in_force().is_some()) {
                self.evictor = Evictor::default();
            }
            return Vec::new();
        };
        let steps: BTreeMap<&str, _> = set_results
            .iter()
            .flat_map(|set_result| set_result.pods.iter().map(|pod| (&**pod, &set_result.step)))
            .collect();
        let mut pods = Vec::new();
        for pod in &view.pods {
            let step = steps.get(&*pod.name);
            let assessment = step.and_then(|step| step.assessment.as_ref());
            let is_stale = assessment.is_some_and(|assessment| assessment.work.rollout.is_some());
            pods.push(Candidate { pod, is_stale, is_due: step.is_some_and(|step| step.eviction.is_some()) });
        }
        let permit = set_results.iter().find_map(|set_result| set_result.step.eviction.clone());
        let (replicas, deadline) = (view.replicas(), view.settings.progress_deadline);
        let was_busy = self.evictor.is_busy;
        let mut plan = self
            .evictor
            .step(&EvictionFacts { pods, permit: permit.as_ref(), replicas, settings, deadline, names }, alarm);
        if was_busy != self.evictor.is_busy {
            alarm.wake_by(alarm.now);
        }

        for step in set_results.iter_mut().map(|set_result| &mut set_result.step) {
            step.notices.append(&mut plan.notices);
            if let (Some(assessment), Some(hold)) = (&mut step.assessment, plan.hold) {
                assessment.decision.hold_the_rollout(hold, settings, &assessment.work);
            }
        }
        let preconditions = permit.map(|permit| permit.preconditions).unwrap_or_default();
        plan.commands
            .into_iter()
            .map(|command| Order { command, preconditions: preconditions.clone(), spares: Vec::new() })
            .collect()
    }

    pub fn finish(&mut self, job: &Job, outcome: Outcome, now: Time) {
        if let Job::Evict(pod) = job
            && !self.in_flight.contains_key(job)
        {
            return self.evictor.finish(pod, outcome, now);
        }
        let for_the_others = outcome.clone().and(Err(Failure::Outdated));
        let outcomes = std::iter::once(outcome).chain(std::iter::repeat(for_the_others));
        for (uid, outcome) in self.in_flight.remove(job).into_iter().flatten().zip(outcomes) {
            if let Some(pod_set) = self.pod_sets.iter_mut().find(|pod_set| pod_set.uid == uid) {
                pod_set.reconciler.finish(job, outcome, now);
                pod_set.has_news = true;
            }
        }
    }

    pub fn tell(&mut self, name: &str, observation: Observation, now: Time) {
        if let Some(pod_set) = self.pod_sets.iter_mut().find(|pod_set| *pod_set.name == *name) {
            pod_set.reconciler.observe(observation, now);
        }
    }

    pub fn has_orders_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Whether a patch is on its way, or has landed and does not show yet.
    pub fn is_patching(&self) -> bool {
        self.in_flight.contains_key(&Job::Roll)
            || self.pod_sets.iter().any(|pod_set| pod_set.reconciler.awaits_its_patch())
    }

    /// Puts in `record` what its reconcilers and its evictor must not forget.
    pub fn keep(&self, record: &mut WorkloadRecord) {
        let each = self.pod_sets.iter().rev().map(|pod_set| (pod_set.revision.clone(), pod_set.revision_record()));
        record.by_revision = each.filter(|(_, it)| *it != RevisionRecord::default()).collect();
        record.evictions = self.evictor.round.clone().map(Box::new);
    }
}

/// Pods that agree in all of this get the same result.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PodSetKey<'a> {
    /// Equal shapes are one object.
    shape: *const Shape,
    health: PodHealth,
    is_left_behind: bool,
    is_being_restarted: bool,
    /// The state of each source that it got, or else its own name, which makes it unlike any other.
    got: Result<Vec<usize>, &'a str>,
}

fn pod_set_key<'a>(
    pod: &'a CachedPod,
    view: &WorkloadView<'_>,
    sources: &[&Source],
    source_cache: &SourceCache,
) -> PodSetKey<'a> {
    let got = |source: &&Source| match source_cache.entries.get(&resolve(source, view.key)) {
        Some(entry) if entry.is_followed && !pod.exposure.reads.is_empty() => entry.history.sole_state(&pod.exposure),
        _ => Some(0),
    };
    let workload = view.workload.as_ref();
    PodSetKey {
        shape: Arc::as_ptr(&pod.shape),
        health: pod.health,
        is_left_behind: workload.is_some_and(|workload| workload.leaves_behind(&pod.name)),
        is_being_restarted: workload.is_some_and(|workload| workload.spec.restart_at > Some(pod.created)),
        got: sources.iter().map(got).collect::<Option<_>>().ok_or(&*pod.name),
    }
}

/// A reconciler has its pod read again before a patch, in case the workload has just let go of it. If other pods are as
/// stale, the patch is needed either way.
fn with_fewer_reads(mut order: Order, like_pods: usize) -> Order {
    order.preconditions.retain(|it| like_pods < 2 || !matches!(it, Precondition::Controller { .. }));
    order
}

/// Pods that are alike, and the one reconciler that they share.
pub struct PodSet {
    pod: Arc<str>,
    /// No other pod set of the workload has had this name. What is observed for it comes back under it.
    pub name: Arc<str>,
    pub uid: Box<str>,
    pub revision: Box<str>,
    pub reconciler: PodReconciler,
    /// The names of the pods that it stands for, its own included. Empty if it stays only to finish a command.
    pub members: Vec<Arc<str>>,
    /// It has been told the outcome of a command, and has yet to report it.
    pub has_news: bool,
    /// When the last of its members was created.
    newest: Time,
    exposure: Exposure,
    origin: Option<OriginName>,
    /// What it was last told.
    pod_version: Box<str>,
    resolved: Option<ResolvedWorkload>,
    editions: BTreeMap<Source, Option<u64>>,
}

impl PodSet {
    /// It takes over from a `sibling` of the same template if there is one, and otherwise starts from
    /// `revision_record`.
    pub fn new(
        pod: &CachedPod,
        number: u64,
        sibling: Option<&Self>,
        revision_record: Option<RevisionRecord>,
        WorkloadView { key, settings, .. }: &WorkloadView<'_>,
    ) -> Self {
        let mut memory = Memory::new(settings.salt.clone(), pod.created);
        // The history is better evidence than the checksum on the pod.
        memory.baseline.inherited = Some(Inherited { compared: Time::EPOCH, matches: None });
        sibling.map(Self::revision_record).or(revision_record).unwrap_or_default().put_in(&mut memory);
        if let Some(Memory { pending, ledger, ready_since, .. }) = sibling.map(|sibling| &sibling.reconciler.memory) {
            (memory.pending, memory.ledger, memory.ready_since) = (pending.clone(), ledger.clone(), *ready_since);
        }
        let mut reconciler = PodReconciler::new(memory, settings.profiles, settings.progress_deadline);
        reconciler.serve_as(settings.scope.form_in(&key.namespace));
        Self {
            pod: Arc::clone(&pod.name),
            name: format!("{}/{number}", pod.name).into(),
            uid: pod.uid.clone(),
            revision: pod.shape.revision.clone(),
            reconciler,
            members: Vec::new(),
            has_news: false,
            newest: pod.created,
            exposure: pod.exposure.clone(),
            origin: None,
            pod_version: Box::default(),
            resolved: None,
            editions: BTreeMap::new(),
        }
    }

    fn set_members(&mut self, pods: &[&CachedPod]) {
        self.members = pods.iter().map(|pod| Arc::clone(&pod.name)).collect();
        self.newest = pods.iter().map(|pod| pod.created).fold(self.newest, Time::max);
    }

    fn revision_record(&self) -> RevisionRecord {
        RevisionRecord::of(&self.reconciler, self.newest)
    }

    pub fn tell_of_the_pod(&mut self, key: &WorkloadKey, inventory: &Inventory, now: Time) {
        let Some(cached) = inventory.pod(&self.pod).filter(|cached| cached.uid == self.uid) else { return };
        if cached.version != self.pod_version {
            let pod = cached.pod(&key.namespace);
            (self.pod_version, self.exposure) = (cached.version.clone(), cached.exposure.clone());
            self.reconciler.memory.baseline.starts = Starts::from_afar(&pod, cached.shown());
            self.reconciler.overview.was_ready = cached.health.was_ready;
            self.reconciler.observe(Observation::Pod(Some(Box::new(pod))), now);
            self.origin = self.reconciler.wanted().origin.map(|wanted| wanted.name).or(self.origin.take());
        }
        if let Some(name) = &self.origin {
            self.reconciler.observe(Observation::Origin(inventory.origin(name)), now);
        }
    }

    /// `earlier` is the workload as it was last reconciled. From that a new reconciler learns the last good settings.
    pub fn tell_of_the_workload(
        &mut self,
        earlier: Option<&ResolvedWorkload>,
        resolved: Option<&ResolvedWorkload>,
        now: Time,
    ) {
        let Some(name) = self.reconciler.wanted().workload else { return };
        if resolved.is_none() {
            return self.reconciler.observe(Observation::Workload(name, None), now);
        }
        for state in earlier.filter(|_| self.resolved.is_none()).into_iter().chain(resolved) {
            if self.resolved.as_ref() != Some(state) {
                self.reconciler.observe(Observation::Workload(name.clone(), Some(Box::new(state.workload()))), now);
                self.resolved = Some(state.clone());
            }
        }
    }

    /// Returns whether there was any news, which can make it want other sources.
    ///
    /// `served_since` gives the time from which an edit of a source must reach the pod.
    pub fn tell_of_the_sources(
        &mut self,
        key: &WorkloadKey,
        source_cache: &SourceCache,
        served_since: impl Fn(&Source) -> ServedSince,
        now: Time,
    ) -> bool {
        let wanted = self.reconciler.wanted().objects;
        self.editions.retain(|source, _| wanted.contains_key(source));
        let mut has_news = false;
        for (source, object) in wanted {
            match source_cache.look_up(key, &source, &object) {
                Lookup::Unread => {}
                Lookup::Refused(why) => {
                    has_news |= self.editions.insert(source.clone(), None) != Some(None);
                    self.reconciler
                        .observe(Observation::Trouble(WatchSubject::Source(source), Trouble::Unreadable(why)), now);
                }
                Lookup::Live(_, entry) if self.editions.get(&source) == Some(&Some(entry.edition)) => {}
                Lookup::Live(live, entry) => {
                    has_news = true;
                    self.editions.insert(source.clone(), Some(entry.edition));
                    let past = entry.history.since(&self.exposure, served_since(&source));
                    self.reconciler.observe(Observation::SharedSource(source.clone(), live.clone(), past), now);
                    if let Some(cause) = &entry.check_failure {
                        let (version, findings) = (live.sighting.version.clone(), Err(cause.to_string()));
                        self.reconciler.observe(Observation::Checked { source, version, findings }, now);
                    }
                }
            }
        }
        has_news
    }

    /// Has every source told again, since the settings may now ask for another view of it.
    pub fn forget_the_sources(&mut self) {
        self.editions.clear();
    }

    /// What it wants observed that the controller does not watch anyway.
    pub fn extra_watches(&self) -> Wanted {
        let Wanted { patterns, dependency, refresh, activity, leases, holder, .. } = self.reconciler.wanted();
        Wanted { patterns, dependency, refresh, activity, leases, holder, ..Wanted::default() }
    }

    /// It lacks the version of the pod, which differs between its members.
    pub fn status(&self, step: &Step, now: Time) -> ConfigStatus {
        let mut status = self.reconciler.status(step);
        for source in self.editions.keys() {
            status.objects.entry(source.to_string()).or_default();
        }
        // The controller reconciles only while its watches are open.
        for object in status.objects.values_mut() {
            object.heard = object.version.map(|_| now);
        }
        status
    }
}
