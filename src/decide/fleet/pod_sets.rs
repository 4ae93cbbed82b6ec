//! The pods of one workload, in sets of like pods that share one [`PodState`]. The controller's caches feed each.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    FleetSettings, PodSetStatus, WorkloadKey,
    cached_pod::{CachedPod, PodHealth, Shape},
    object_cache::{Inventory, ResolvedWorkload},
    records::{RevisionRecord, WorkloadRecord},
    source_cache::{Lookup, SourceCache, resolve},
    workload::WorkloadView,
};
use crate::{
    decide::{
        Step,
        baseline::{
            Inherited,
            history::{Exposure, ServedSince},
            starts::Starts,
        },
        evictor::Evictor,
        input::{Observation, Trouble, Wanted, WatchSubject},
        memory::{Memory, WorkloadMemory},
        output::{Job, Outcome},
        pod_state::PodState,
        reconciler::{Overview, WorkloadReconciler},
        sources::Rotation,
    },
    model::{clock::Time, source::Source},
    workload::OriginName,
};

/// The part of a workload's state that exists only while something is going on.
pub struct ActiveState {
    pub reconciler: WorkloadReconciler,
    pub pod_sets: Vec<PodSet>,
    /// Until it has been reconciled, it knows nothing that could not be found out again.
    pub has_stepped: bool,
}

impl ActiveState {
    pub fn new(record: &WorkloadRecord, settings: &FleetSettings, now: Time) -> Self {
        let mut reconciler =
            WorkloadReconciler::new(WorkloadMemory::default(), &settings.salt, settings.progress_deadline);
        reconciler.evictor = Evictor::new(record.evictions.as_deref().cloned(), now);
        Self { reconciler, pod_sets: Vec::new(), has_stepped: false }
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
        let mut oldest_first: Vec<&CachedPod> = view.pods.iter().filter(|pod| !pod.is_terminating).collect();
        oldest_first.sort_by_key(|pod| pod.created);
        for pod in oldest_first {
            alike.entry(pod_set_key(pod, view, sources, source_cache, record)).or_default().push(pod);
        }
        let mut unserved: BTreeMap<&str, &[&CachedPod]> =
            alike.values().flat_map(|pods| pods.iter().map(|pod| (pod.uid.as_str(), pods.as_slice()))).collect();
        for pod_set in &mut self.pod_sets {
            let pods = unserved.get(&*pod_set.uid).copied().unwrap_or_default();
            for pod in pods {
                unserved.remove(pod.uid.as_str());
            }
            pod_set.set_members(pods);
        }
        // By age and name, so that the same pods always get the same sets in the same order.
        let mut rest: Vec<&Vec<&CachedPod>> =
            alike.values().filter(|pods| unserved.contains_key(&*pods[0].uid)).collect();
        rest.sort_by_key(|pods| (pods[0].created, &pods[0].name));
        for pods in rest {
            let revision = &pods[0].shape.revision;
            let sibling = self.pod_sets.iter().find(|other| self.has_stepped && other.revision == *revision);
            let mut pod_set =
                PodSet::new(pods[0], sibling, record.by_revision.get(revision).map(Box::as_ref).cloned(), view);
            pod_set.set_members(pods);
            pod_set.tell_of_the_pod(view.key, view.inventory, now);
            self.pod_sets.reserve_exact(1);
            self.pod_sets.push(pod_set);
        }
        self.pod_sets.retain(|pod_set| !pod_set.members.is_empty());
    }

    pub fn reconcile(&mut self, view: &WorkloadView<'_>, now: Time) -> Step {
        self.has_stepped = true;
        let sets = self.pod_sets.iter().enumerate();
        let places: BTreeMap<&str, usize> =
            sets.flat_map(|(place, pod_set)| pod_set.members.iter().map(move |pod| (&**pod, place))).collect();
        let overview = Overview {
            is_at_capacity: !view.has_room,
            replicas: view.pods.iter().map(|pod| (pod.replica(), places.get(&*pod.name).copied())).collect(),
            wanted_replicas: view.replicas(),
        };
        self.reconciler.reconcile(&mut states(&mut self.pod_sets), &overview, now)
    }

    pub fn finish(&mut self, job: &Job, outcome: Outcome, now: Time) {
        self.reconciler.finish(&mut states(&mut self.pod_sets), job, outcome, now);
    }

    pub fn observe(&mut self, observation: Observation, now: Time) {
        self.reconciler.observe(&mut states(&mut self.pod_sets), observation, now);
    }

    /// What it wants observed that the controller does not watch anyway.
    pub fn extra_watches(&self) -> Wanted {
        let mut for_the_pods = Wanted::default();
        for Wanted { patterns, dependency, .. } in self.pod_sets.iter().map(|pod_set| pod_set.state.wanted()) {
            for_the_pods.patterns.extend(patterns);
            for_the_pods.dependency = for_the_pods.dependency.or(dependency);
        }
        self.reconciler.wanted(for_the_pods)
    }

    /// The status of each set. It lacks the version of the pod, which differs between the members.
    pub fn statuses(&self, step: &Step, now: Time) -> Vec<PodSetStatus> {
        let mut statuses = Vec::new();
        for (place, pod_set) in self.pod_sets.iter().enumerate() {
            let mut status = self.reconciler.status(&pod_set.state, step, place);
            for source in pod_set.editions.keys() {
                status.objects.entry(source.to_string()).or_default();
            }
            // The controller reconciles only while its watches are open.
            for object in status.objects.values_mut() {
                object.heard = object.version.map(|_| now);
            }
            statuses.push(PodSetStatus { pods: pod_set.members.clone(), status });
        }
        statuses
    }

    /// Puts in `record` what must not be forgotten.
    pub fn keep(&self, record: &mut WorkloadRecord) {
        let each = self.pod_sets.iter().rev().map(|pod_set| (pod_set.revision.clone(), pod_set.revision_record()));
        let each = each.filter(|(_, it)| *it != RevisionRecord::default());
        record.by_revision = each.map(|(revision, it)| (revision, Box::new(it))).collect();
        record.evictions = self.reconciler.evictor.round.clone().map(Box::new);
    }
}

fn states(pod_sets: &mut [PodSet]) -> Vec<&mut PodState> {
    pod_sets.iter_mut().map(|pod_set| &mut pod_set.state).collect()
}

/// Pods that agree in all of this get the same result.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PodSetKey<'a> {
    /// Equal shapes are one object.
    shape: *const Shape,
    health: PodHealth,
    is_left_behind: bool,
    is_being_restarted: bool,
    rotations: Vec<Rotation>,
    /// The state of each source that it got, or else its own name, which makes it unlike any other.
    got: Result<Vec<usize>, &'a str>,
}

fn pod_set_key<'a>(
    pod: &'a CachedPod,
    view: &WorkloadView<'_>,
    sources: &[&Source],
    source_cache: &SourceCache,
    record: &WorkloadRecord,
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
        rotations: view.inventory.rotations.of(pod, record.stores_since),
        got: sources.iter().map(got).collect::<Option<_>>().ok_or(&*pod.name),
    }
}

/// Pods that are alike, and the one state that they share.
pub struct PodSet {
    pub pod: Arc<str>,
    uid: Box<str>,
    pub revision: Box<str>,
    pub state: PodState,
    /// The names of the pods that it stands for, its own included.
    members: Vec<Arc<str>>,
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
        sibling: Option<&Self>,
        revision_record: Option<RevisionRecord>,
        WorkloadView { key, settings, defaults, .. }: &WorkloadView<'_>,
    ) -> Self {
        let mut memory = Memory::new(settings.salt.clone(), pod.created);
        // The history is better evidence than the checksum on the pod.
        memory.baseline.inherited = Some(Inherited { compared: Time::EPOCH, matches: None });
        sibling.map(Self::revision_record).or(revision_record).unwrap_or_default().put_in(&mut memory);
        let mut state = PodState::new(memory, settings.profiles, settings.scope.form_in(&key.namespace));
        state.inherit(defaults);
        Self {
            pod: Arc::clone(&pod.name),
            uid: pod.uid.as_str().into(),
            revision: pod.shape.revision.clone(),
            state,
            members: Vec::new(),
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
        self.state.stands_for_several = pods.len() > 1;
        self.newest = pods.iter().map(|pod| pod.created).fold(self.newest, Time::max);
    }

    fn revision_record(&self) -> RevisionRecord {
        RevisionRecord::of(&self.state, self.newest)
    }

    pub fn tell_of_the_pod(&mut self, key: &WorkloadKey, inventory: &Inventory, now: Time) {
        let Some(cached) = inventory.pod(&self.pod).filter(|cached| cached.uid == *self.uid) else { return };
        if cached.version != *self.pod_version {
            let pod = cached.pod(&key.namespace);
            (self.pod_version, self.exposure) = (cached.version.as_str().into(), cached.exposure.clone());
            self.state.memory.baseline.starts = Starts::from_afar(&pod, cached.shown());
            self.state.was_ready |= cached.health.was_ready;
            self.state.observe(Observation::Pod(Some(Box::new(pod))), now);
            self.origin = self.state.wanted().origin.map(|wanted| wanted.name).or(self.origin.take());
        }
        if let Some(name) = &self.origin {
            self.state.observe(Observation::Origin(inventory.origin(name)), now);
        }
    }

    pub fn tell_of_the_neighbours(&mut self, inventory: &Inventory, stores_since: Option<Time>) {
        let (pod, sources) = (inventory.pod(&self.pod), &mut self.state.sources);
        sources.rotations = pod.map(|pod| inventory.rotations.of(&pod, stores_since)).unwrap_or_default();
        sources.released = inventory.helm_releases.released();
    }

    /// `earlier` is the workload as it was last reconciled. From that a new set learns the last good settings.
    pub fn tell_of_the_workload(
        &mut self,
        earlier: Option<&ResolvedWorkload>,
        resolved: Option<&ResolvedWorkload>,
        now: Time,
    ) {
        let Some(name) = self.state.wanted().workload else { return };
        if resolved.is_none() {
            return self.state.observe(Observation::Workload(name, None), now);
        }
        for state in earlier.filter(|_| self.resolved.is_none()).into_iter().chain(resolved) {
            if self.resolved.as_ref() != Some(state) {
                self.state.observe(Observation::Workload(name.clone(), Some(Box::new(state.workload()))), now);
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
        let wanted = self.state.wanted().objects;
        self.editions.retain(|source, _| wanted.contains_key(source));
        let mut has_news = false;
        for (source, object) in wanted {
            match source_cache.look_up(key, &source, &object) {
                Lookup::Unread => {}
                Lookup::Refused(why) => {
                    has_news |= self.editions.insert(source.clone(), None) != Some(None);
                    self.state
                        .observe(Observation::Trouble(WatchSubject::Source(source), Trouble::Unreadable(why)), now);
                }
                Lookup::Live(_, entry) if self.editions.get(&source) == Some(&Some(entry.edition)) => {}
                Lookup::Live(live, entry) => {
                    has_news = true;
                    self.editions.insert(source.clone(), Some(entry.edition));
                    let past = entry.history.since(&self.exposure, served_since(&source));
                    self.state.observe(Observation::SharedSource(source.clone(), live.clone(), past), now);
                    if let Some(cause) = &entry.check_failure {
                        let (version, findings) = (live.sighting.version.clone(), Err(cause.to_string()));
                        self.state.observe(Observation::Checked { source, version, findings }, now);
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
}
