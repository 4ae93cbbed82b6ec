//! The controller's decisions, for many workloads. No I/O.
//!
//! [`Fleet`] is the entry. It takes what the controller observes, queues the workloads that it concerns, and reconciles
//! them one at a time.
//!
//! A standby only caches the objects, each as a list would show it. So once it has taken over and restored the records,
//! it knows just what a leader would that had begun with a list.
//!
//! A reconciler takes far more memory than a cached pod. So it exists only while something is going on, and pods that
//! are alike share one state.
//!
//! | Part | Question |
//! |---|---|
//! | `object_cache` | Which pods and workloads are there, and who owns whom? |
//! | `cached_pod`, `packed` | What is kept of each pod, and in how little room? |
//! | `source_cache` | What do the sources hold, what did they hold, and who may know? |
//! | `neighbours` | Is a Helm release under way, and whose secret store has been rotated? |
//! | `work_queue` | Which workload is next, and may it start a rollout? |
//! | `workload` | What does one workload watch, and is it at rest? |
//! | `pod_sets` | Which of its pods are alike, and what must their state be told? |
//! | `pins`, `copies` | What did pinned pods get, has the live config been taken back, and which copy must be written? |
//! | `dry_run` | What would have been done? |
//! | `records` | What must outlive the reconcilers, and the controller itself? |

mod cached_pod;
mod copies;
mod dry_run;
#[cfg(test)]
mod leader_tests;
mod neighbours;
mod object_cache;
mod packed;
mod pins;
mod pod_sets;
pub mod records;
pub mod source_cache;
#[cfg(test)]
mod tests;
mod work_queue;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use self::{
    cached_pod::{CachedPod, PodEvidence},
    neighbours::{HelmReleases, StoreStatus},
    object_cache::{CachedWorkload, Inventory},
    records::{Checkpoint, Members, Record, Shard, ShardContent, Shards, WATCH_LAG, WorkloadRecord},
    source_cache::{Arrived, CachedSource, SourceCache, is_a_copy, resolve},
    work_queue::{Capacity, WorkQueue},
    workload::{WorkloadState, WorkloadView},
};
use super::{
    Step,
    baseline::{
        history::{Change, Exposure},
        timeline::TimelineGap,
    },
    hold::Hold,
    input::{Observation, Wanted},
    output::{Alarm, Failure, Job, Order, Outcome},
    status::ConfigStatus,
};
use crate::{
    model::{
        clock::Time,
        finding::Finding,
        meta::{Annotations, Meta, Owner},
        notice::{Notice, Reason},
        pod::Pod,
        source::Source,
    },
    policy::{
        defaults::{AllDefaults, Defaults},
        form::ScopeRules,
        pinning::Pinning,
        profile::LazyProfiles,
    },
    workload::{Origin, RevisionKind, Workload, WorkloadKind, WorkloadName},
};

pub use self::{
    copies::{CopyTarget, CopyWrite},
    neighbours::{HELM_SECRET, ReleaseSecret},
    object_cache::ObjectKind,
};

/// After its first look at every workload, a new leader has found all the readers of each source within this time.
const CATCHING_UP: Duration = Duration::from_mins(1);
/// A standby takes over within this time of an edit that the leader has not delivered.
const TAKEOVER: Duration = Duration::from_mins(1);
const PAUSE_AFTER_A_PANIC: Duration = Duration::from_secs(30);

pub struct Fleet {
    pub source_cache: SourceCache,
    pub shards: Shards,
    pub defaults: AllDefaults,
    settings: FleetSettings,
    /// The namespaces to serve. `None` for all.
    selected: Option<BTreeSet<String>>,
    /// When each namespace came into the scope, if that was after this leader had caught up.
    selected_since: BTreeMap<String, Time>,
    inventories: BTreeMap<Arc<str>, Inventory>,
    workloads: BTreeMap<WorkloadKey, Box<WorkloadState>>,
    members: Members<WorkloadKey>,
    queue: WorkQueue,
    capacity: Capacity,
    /// From the records, by UID, until each pod's workload is reconciled.
    evidence: BTreeMap<Box<str>, PodEvidence>,
    /// From then on it knows every pod that may need a past state of a source.
    knows_all_readers: Option<Time>,
    /// Set until it leads: when each namespace last had a source edited.
    standby: Option<BTreeMap<String, Time>>,
}

impl Fleet {
    /// It decides nothing until it [takes over](Self::take_over).
    pub fn standby(settings: FleetSettings, selected: Option<BTreeSet<String>>) -> Self {
        Self {
            source_cache: SourceCache::default(),
            shards: Shards::new(Checkpoint::default()),
            defaults: AllDefaults::default(),
            selected,
            selected_since: BTreeMap::new(),
            inventories: BTreeMap::new(),
            workloads: BTreeMap::new(),
            members: Members::new(),
            queue: WorkQueue::default(),
            capacity: Capacity::new(settings.max_rollouts),
            evidence: BTreeMap::new(),
            knows_all_readers: None,
            standby: Some(BTreeMap::new()),
            settings,
        }
    }

    /// `checkpoint` is the previous leader's. Its records must be [restored](Self::restore) before the first reconcile.
    pub fn take_over(&mut self, checkpoint: Checkpoint, now: Time) {
        self.shards = Shards::new(checkpoint);
        self.queue.begin_a_survey();
        for (namespace, _) in self.standby.take().into_iter().flatten().filter(|(_, time)| now < *time + TAKEOVER) {
            self.queue.hurry(&namespace);
        }
        for namespace in self.inventories.keys().cloned().collect::<Vec<_>>() {
            self.queue_all_in(&namespace);
        }
    }

    /// Takes a write to any source. A new leader does not know yet who reads it, and looks at that namespace first.
    pub fn note_an_edit_in(&mut self, namespace: &str, now: Time) {
        let Some(edits) = &mut self.standby else { return self.queue.hurry(namespace) };
        if edits.insert(namespace.to_owned(), now).is_none() {
            edits.retain(|_, time| now < *time + TAKEOVER);
        }
    }

    pub fn selected(&self) -> Option<&BTreeSet<String>> {
        self.selected.as_ref()
    }

    pub fn pins(&self) -> bool {
        self.settings.scope.pinning != Pinning::Off
    }

    pub fn serves(&self, namespace: &str) -> bool {
        self.settings.scope.serves(self.selected.as_ref(), namespace)
    }

    /// What the workload's orders rest on, beyond their preconditions. `None` if it is not served.
    pub fn premises(&self, key: &WorkloadKey) -> Option<Premises> {
        let sources = self.workloads.get(key).filter(|_| self.serves(&key.namespace))?.sources();
        let edition = |source| Some(self.source_cache.entries.get(&resolve(source, key))?.edition);
        let defaults = self.settings.scope.defaults_in(&key.namespace, &self.defaults);
        Some(Premises { defaults, editions: sources.filter(|source| !is_a_copy(source)).map(edition).collect() })
    }

    /// Has the sources that `concerns` picks read again. Until then, nothing is known of their readers.
    pub fn lose_track(&mut self, concerns: impl Fn(&Source) -> bool) {
        self.queue.add_all(self.source_cache.lose_track(concerns).iter());
    }

    pub fn select(&mut self, namespace: &str, is_selected: bool, now: Time) {
        if self.serves(namespace) == is_selected {
            return;
        }
        let selected = self.selected.get_or_insert_default();
        if is_selected {
            selected.insert(namespace.to_owned());
            self.selected_since.extend(self.shards.has_caught_up().then(|| (namespace.to_owned(), now)));
        } else {
            selected.remove(namespace);
            self.selected_since.remove(namespace);
        }
        self.lose_track(|source| source.namespace.as_deref() == Some(namespace));
        self.queue_all_in(namespace);
    }

    /// `is_home` for the controller's own.
    pub fn observe_namespace(&mut self, namespace: &str, annotations: &Annotations, is_home: bool, now: Time) {
        let opted_in = self.settings.scope.defaults_in(namespace, &self.defaults).opt_in();
        let mut concerned = Vec::from_iter(self.defaults.observe(namespace, annotations).then(|| namespace.into()));
        if !opted_in && !concerned.is_empty() && self.shards.has_caught_up() {
            let opts_in = self.settings.scope.defaults_in(namespace, &self.defaults).opt_in();
            self.selected_since.extend(opts_in.then(|| (namespace.to_owned(), now)));
        }
        if is_home && self.defaults.observe_the_suspension(annotations) {
            concerned = self.inventories.keys().cloned().collect();
        }
        for namespace in concerned {
            self.queue_all_in(&namespace);
        }
    }

    /// Whether all that has been observed in the namespace has been reconciled.
    pub fn has_caught_up_in(&self, namespace: &str) -> bool {
        !self.queue.has_any_in(namespace)
    }

    fn queue_all_in(&mut self, namespace: &str) {
        self.change(namespace, |inventory| inventory.top_uids().into_iter().collect());
    }

    /// Applies a change to one namespace, and puts the owners that it returns on the work queue.
    fn change(&mut self, namespace: &str, apply: impl FnOnce(&mut Inventory) -> Vec<Arc<str>>) {
        let known = self.inventories.get_key_value(namespace).map(|(name, _)| Arc::clone(name));
        let namespace = known.unwrap_or_else(|| namespace.into());
        let inventory = self.inventories.entry(Arc::clone(&namespace)).or_default();
        let concerned = apply(inventory);
        if inventory.is_empty() {
            self.inventories.remove(&namespace);
        }
        for uid in concerned.into_iter().filter(|_| self.standby.is_none()) {
            self.queue.add(WorkloadKey { namespace: Arc::clone(&namespace), uid });
        }
    }

    /// A pod that is not `watched` comes from a list.
    pub fn observe_pod(&mut self, pod: Pod, watched: bool, now: Time) {
        let (namespace, name) = (namespace_of(&pod.metadata).to_owned(), pod.metadata.name.clone());
        let earlier = self.inventories.get(namespace.as_str()).and_then(|inventory| inventory.pod(&name));
        let leads = self.standby.is_none();
        let earlier = earlier.filter(|earlier| leads && earlier.uid == pod.metadata.uid);
        let label = &self.settings.profiles.component_label;
        let cached = (!pod.has_sidecar()).then(|| CachedPod::new(pod, earlier.as_ref(), watched && leads, label, now));
        self.change(&namespace, |inventory| inventory.set_pod(&name, cached));
    }

    pub fn observe_origin(&mut self, kind: RevisionKind, origin: &Origin) {
        let is_of_use = match origin.metadata.controller() {
            _ if kind == RevisionKind::ReplicaSet => origin.spec.replicas > 0 || origin.status.replicas > 0,
            owner => owner.and_then(WorkloadName::of).is_some_and(|owner| owner.kind.origin_resource().is_some()),
        };
        self.change(namespace_of(&origin.metadata), |inventory| {
            inventory.set_origin(kind, &origin.metadata.name, is_of_use.then_some(origin))
        });
    }

    pub fn observe_workload(&mut self, kind: WorkloadKind, workload: Workload, now: Time) {
        let (namespace, uid) = (namespace_of(&workload.metadata).to_owned(), workload.metadata.uid.clone());
        let leads = self.standby.is_none();
        self.change(&namespace, |inventory| {
            let cached = CachedWorkload::new(kind, workload, inventory.workload(&uid).filter(|_| leads), now);
            inventory.set_workload(&uid, Some(cached))
        });
    }

    pub fn observe_job(&mut self, job: crate::workload::Job) {
        let (namespace, name) = (namespace_of(&job.metadata).to_owned(), job.metadata.name.clone());
        self.change(&namespace, |inventory| inventory.set_failed_job(&name, job.failure().map(|_| job)));
    }

    pub fn observe_store_status(&mut self, status: StoreStatus) {
        self.change(&status.metadata.namespace.clone(), |inventory| {
            let pod = inventory.rotations.observe(status).and_then(|pod| inventory.pod(&pod));
            Vec::from_iter(pod.and_then(|pod| inventory.top_uid(&pod)))
        });
    }

    /// `status` is that label of the release's Secret, and empty if it was deleted.
    pub fn observe_helm_release(&mut self, namespace: &str, secret: &str, status: &str, now: Time) {
        self.change_helm_releases(namespace, |releases| releases.observe(secret, status, now));
    }

    /// Takes the list that [`ReconcileResult::lists_helm_releases`] asked for.
    pub fn catch_up_on_helm(&mut self, namespace: &str, secrets: &[ReleaseSecret], now: Time) {
        self.change_helm_releases(namespace, |releases| releases.catch_up(secrets, now));
    }

    fn change_helm_releases(&mut self, namespace: &str, apply: impl FnOnce(&mut HelmReleases)) {
        let Some(inventory) = self.inventories.get_mut(namespace).filter(|_| self.standby.is_none()) else { return };
        apply(&mut inventory.helm_releases);
        let first = WorkloadKey { namespace: namespace.into(), uid: Arc::default() };
        let in_the_namespace = self.workloads.range(first..).take_while(|(key, _)| *key.namespace == *namespace);
        self.queue.add_all(in_the_namespace.filter(|(_, state)| state.active.is_some()).map(|(key, _)| key));
    }

    pub fn forget(&mut self, kind: ObjectKind, namespace: &str, name: &str, uid: &str) {
        self.change(namespace, |inventory| match kind {
            ObjectKind::Pod => inventory.set_pod(name, None),
            ObjectKind::Job => inventory.set_failed_job(name, None),
            ObjectKind::StoreStatus => {
                inventory.rotations.forget(name);
                Vec::new()
            }
            ObjectKind::Workload(_) => inventory.set_workload(uid, None),
            ObjectKind::Origin(kind) => inventory.set_origin(kind, name, None),
        });
    }

    /// After a list: forgets the objects of this kind that `is_gone` picks by their namespace and UID.
    pub fn forget_unlisted(&mut self, kind: ObjectKind, is_gone: impl Fn(&str, &str) -> bool) {
        for namespace in self.inventories.keys().cloned().collect::<Vec<_>>() {
            let objects = self.inventories.get(&namespace).map(|inventory| inventory.objects(kind)).unwrap_or_default();
            for (name, uid) in objects.into_iter().filter(|(_, uid)| is_gone(&namespace, uid)) {
                self.forget(kind, &namespace, &name, &uid);
            }
        }
    }

    /// Returns whether that version was news.
    pub fn observe_source(&mut self, source: &Source, arrived: &Arrived<'_>, now: Time) -> bool {
        let Some(change) = self.source_cache.observe(source, arrived, &self.settings.salt, now) else { return false };
        if change != Change::Nothing {
            if self.knows_all_readers.is_some_and(|since| now >= since) {
                self.prune(source, now);
            }
            self.shards.note_change(Shard::of_a_source(source), change == Change::Undated);
        }
        self.change_source(source, |_| {});
        true
    }

    fn prune(&mut self, source: &Source, now: Time) {
        let Some(entry) = self.source_cache.entries.get_mut(source) else { return };
        let active = entry.readers().filter_map(|reader| self.workloads.get(reader)?.active.as_ref());
        let moments = active.flat_map(|active| &active.pod_sets).flat_map(|it| it.state.memory.baseline.moments());
        let moments = moments.map(|moment| Exposure { reads: [moment].into(), ..Exposure::default() });
        let pods =
            entry.readers().filter_map(|reader| Some(self.inventories.get(&reader.namespace)?.pods_of(&reader.uid)));
        let exposures: Vec<_> = pods.flatten().map(|pod| pod.exposure).chain(moments).collect();
        entry.history.prune(&exposures, now);
    }

    /// `cause` reads as the end of "cannot read configmap/x: ".
    pub fn refuse_source(&mut self, source: &Source, cause: &str) {
        self.change_source(source, |entry| entry.refuse(cause));
    }

    /// Takes what the gate found in that version of the source, or why it could not check.
    pub fn note_check(&mut self, source: &Source, version: &str, findings: &Result<Vec<Finding>, String>) {
        self.change_source(source, |entry| {
            let linted = entry.views.iter_mut().filter(|view| view.wanted.lint.is_some());
            for live in linted.filter_map(|view| view.live.as_mut()).filter(|live| live.sighting.version == version) {
                live.findings = findings.clone().ok();
                entry.check_failure = findings.as_ref().err().map(|cause| cause.as_str().into());
                entry.edition += 1;
            }
        });
    }

    fn change_source(&mut self, source: &Source, apply: impl FnOnce(&mut CachedSource)) {
        let Some(entry) = self.source_cache.entries.get_mut(source) else { return };
        apply(entry);
        self.queue.add_all(entry.readers());
    }

    /// Passes on what was observed by the extra watches of one workload.
    pub fn tell(&mut self, key: &WorkloadKey, observation: Observation, now: Time) {
        if let Some(active) = self.workloads.get_mut(key).and_then(|state| state.active.as_mut()) {
            active.observe(observation, now);
            self.queue.add(key.clone());
        }
    }

    pub fn finish(&mut self, key: &WorkloadKey, job: &Job, outcome: Outcome, now: Time) {
        let Some(WorkloadState { active: Some(active), record, shard, .. }) =
            self.workloads.get_mut(key).map(Box::as_mut)
        else {
            return;
        };
        active.finish(job, outcome, now);
        if let Some(stamp) = active.reconciler.started_job.take() {
            record.last_job = Some(Box::new(stamp));
            self.shards.note_change(*shard, true);
        }
        self.queue.add(key.clone());
    }

    pub fn finish_a_copy(&mut self, key: &WorkloadKey, copy: &Source, outcome: Result<(), Failure>, now: Time) {
        if let Some(state) = self.workloads.get_mut(key) {
            state.copy_writes.finish(copy, outcome, now);
            self.queue.add(key.clone());
        }
    }

    /// The pods that need this copy. A standby names none, since it would have to keep the copy's values for them.
    pub fn pods_pinned_to(&self, namespace: &str, copy: &Source) -> Vec<Owner> {
        let inventory = self.inventories.get(namespace).filter(|_| self.standby.is_none());
        let pods = inventory.into_iter().flat_map(|inventory| inventory.pods_pinned_to(copy));
        pods.map(|pod| Owner::pod(&pod.name, &pod.uid)).collect()
    }

    /// Puts the pod's workload on the work queue, and returns it.
    pub fn ask_about(&mut self, namespace: &str, pod: &str) -> Option<WorkloadKey> {
        let (namespace, inventory) = self.inventories.get_key_value(namespace)?;
        let key = WorkloadKey { namespace: Arc::clone(namespace), uid: inventory.top_uid(&inventory.pod(pod)?)? };
        self.queue.hurry(&key.namespace);
        self.queue.add(key.clone());
        Some(key)
    }

    pub fn version_of(&self, namespace: &str, pod: &str) -> Option<String> {
        Some(self.inventories.get(namespace)?.pod(pod)?.version)
    }

    /// The next workload to reconcile, among the namespaces whose objects are all known.
    pub fn next(&mut self, is_ready: impl Fn(&str) -> bool, now: Time) -> Option<WorkloadKey> {
        self.queue.next(is_ready, now)
    }

    /// Sources of one namespace and kind that must be asked for. Those of a namespace under survey wait for the rest.
    pub fn next_unread(&mut self) -> Vec<Source> {
        self.source_cache.next_unread(self.queue.namespace_under_survey())
    }

    pub fn is_surveying(&self) -> bool {
        self.queue.is_surveying()
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.queue.next_alarm()
    }

    /// Call it whenever the work queue is empty. It is not `complete` while a watch is down.
    pub fn note_survey(&mut self, is_complete: bool, now: Time) {
        self.queue.end_the_survey();
        self.capacity.note_survey();
        self.queue.add_all(self.capacity.admitted());
        if is_complete {
            self.shards.note_caught_up(now);
            self.knows_all_readers.get_or_insert(now + CATCHING_UP);
            self.evidence.clear();
        }
    }

    /// `None` if the workload is not served.
    pub fn reconcile(&mut self, key: &WorkloadKey, now: Time) -> Option<ReconcileResult> {
        if let Some(inventory) = self.inventories.get_mut(&key.namespace) {
            let record = self.workloads.get(key).map(|state| &state.record);
            let (stamp, since) = record.map(|it| (it.last_job.as_deref(), it.jobs_since)).unwrap_or_default();
            inventory.note_the_last_run(&key.uid, stamp, since, now);
            inventory.recall(&key.uid, &mut self.evidence);
        }
        let inventory = self.inventories.get(&key.namespace).filter(|_| self.serves(&key.namespace));
        let defaults = self.settings.scope.defaults_in(&key.namespace, &self.defaults);
        let Some(mut view) = inventory.and_then(|it| WorkloadView::of(key, it, &self.settings, defaults)) else {
            self.close(key, now);
            return None;
        };
        let state = self.workloads.entry(key.clone()).or_insert_with(|| {
            let state = WorkloadState::new(key, WorkloadRecord::default());
            self.members.entry(state.shard).or_default().insert(key.clone());
            Box::new(state)
        });
        let shards_of = |state: &WorkloadState| -> BTreeSet<Shard> {
            state.sources().map(|source| Shard::of_a_source(&resolve(source, key))).chain([state.shard]).collect()
        };
        view.is_unrecorded = self.shards.is_any_failing(|| shards_of(state));
        view.has_room = self.capacity.has_room_for(key);
        let lower_bounds = [
            Some(self.settings.installed + TimelineGap::ROUNDING),
            Some(self.shards.unrecorded_since(state.shard)),
            self.selected_since.get(&*key.namespace).copied(),
            // What a workload begins to watch under this leader's eyes, it did not watch before.
            state.has_been_reconciled().then(|| now - WATCH_LAG),
        ];
        let times = view.settings_times;
        let by_its_settings = if state.has_been_reconciled() { times.last_change } else { times.annotated };
        view.served_since = lower_bounds.into_iter().flatten().map(Into::into).fold(by_its_settings, Ord::max);

        let gets_jobs = self.settings.scope.creates_jobs && view.is_a_cron_job();
        if gets_jobs != state.record.jobs_since.is_some() {
            state.record.jobs_since = gets_jobs.then_some(view.served_since.time);
            self.shards.note_change(state.shard, false);
            // That has moved its last run.
            return self.reconcile(key, now);
        }

        let (before, mut alarm) = (state.record.clone(), Alarm::new(now));
        let mut result = state.reconcile(&view, &mut self.source_cache, &mut alarm);
        let is_waiting = result.statuses.iter().any(|pod_set| pod_set.status.hold == Some(Hold::Capacity));
        let is_rolling = state.track_the_rollout(&view, &mut alarm);
        self.queue.set_alarm(key, alarm.wake);

        if state.record != before {
            let is_counted = state.record.evictions != before.evictions || state.record.rollout != before.rollout;
            self.shards.note_change(state.shard, is_counted);
        }
        if !result.orders.is_empty() {
            result.store_first = shards_of(state).into_iter().filter(|shard| self.shards.is_urgent(*shard)).collect();
        }
        self.note_place(key, is_rolling, is_waiting);
        if result.summary.hold == Some(Hold::Release) && self.settings.scope.reads_secrets {
            let inventory = self.inventories.get_mut(&key.namespace);
            result.lists_helm_releases = inventory.is_some_and(|inventory| inventory.helm_releases.begin_to_list());
        }
        Some(result)
    }

    /// Notes whether the workload has a place under the cap or waits for one, and queues those that may go now.
    fn note_place(&mut self, key: &WorkloadKey, is_rolling: bool, is_waiting: bool) {
        self.capacity.note(key, is_rolling, is_waiting);
        self.queue.add_all(self.capacity.admitted());
    }

    /// Its reconciler is gone, so it starts again from its record.
    pub fn retry_after_a_panic(&mut self, key: &WorkloadKey, now: Time) {
        self.queue.set_alarm(key, Some(now + PAUSE_AFTER_A_PANIC));
        self.note_place(key, false, false);
    }

    /// Drops all that is known of a workload's past.
    fn close(&mut self, key: &WorkloadKey, now: Time) {
        self.queue.set_alarm(key, None);
        let Some(state) = self.workloads.remove(key) else { return };
        self.members.entry(state.shard).or_default().remove(key);
        state.unsubscribe(key, &mut self.source_cache, now);
        self.shards.note_change(state.shard, false);
        self.note_place(key, false, false);
    }

    /// Call it about twice a minute.
    pub fn tidy(&mut self, now: Time) {
        for shard in self.source_cache.tidy(now) {
            self.shards.note_change(shard, false);
        }
    }

    /// What to store in that shard now.
    pub fn content(&self, shard: Shard) -> ShardContent {
        let workloads = self.members.get(&shard).into_iter().flatten().filter_map(|key| {
            Some(Record::Workload { id: key.clone(), kept: self.workloads.get(key)?.record.clone() })
        });
        let records = self.source_cache.records_in(shard).chain(workloads).collect();
        ShardContent { shard, is_partial: self.shards.lost().contains(&shard), records }
    }

    /// Has the workloads with a change under way told of it.
    pub fn note_failure_to_store(&mut self, shard: Shard) {
        if self.shards.note_failure(shard) {
            let active = self.workloads.iter().filter(|(_, state)| state.active.is_some());
            active.for_each(|(key, _)| self.queue.add(key.clone()));
        }
    }

    pub fn restore(&mut self, ShardContent { shard, is_partial, records }: ShardContent, now: Time) {
        self.shards.note_loaded(shard, is_partial);
        for record in records {
            self.restore_a_record(record, now);
        }
    }

    /// Like [`Self::restore`], for a record of format 1. It is stored again in the present format.
    pub fn migrate(&mut self, record: Record, now: Time) {
        self.shards.note_change(record.shard(), false);
        self.restore_a_record(record.migrated(), now);
    }

    fn restore_a_record(&mut self, record: Record, now: Time) {
        match record {
            Record::Source { name, history } => self.source_cache.restore(name, history, now),
            Record::Workload { id: key, kept: record } => {
                self.evidence.extend(record.pods.clone());
                if record.has_work_under_way() {
                    self.queue.hurry(&key.namespace);
                }
                self.queue.add(key.clone());
                let state = WorkloadState::new(&key, record);
                self.members.entry(state.shard).or_default().insert(key.clone());
                self.workloads.insert(key, Box::new(state));
            }
        }
    }

    pub fn workloads(&self) -> usize {
        self.workloads.len()
    }

    pub fn rollouts_in_progress(&self) -> usize {
        self.capacity.in_progress()
    }
}

fn namespace_of(metadata: &Meta) -> &str {
    metadata.namespace.as_deref().unwrap_or_default()
}

pub struct FleetSettings {
    /// Keys every digest that is stored.
    pub salt: String,
    pub profiles: &'static LazyProfiles,
    pub scope: ScopeRules,
    pub progress_deadline: Duration,
    /// `None` for no limit.
    pub max_rollouts: Option<usize>,
    /// When a controller first ran here. What was edited before is not its business.
    pub installed: Time,
}

/// The owner at the top of some pods' chain of controllers, or a pod that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkloadKey {
    pub namespace: Arc<str>,
    pub uid: Arc<str>,
}

/// An order that has had to wait is out of date if these have changed.
#[derive(PartialEq)]
pub struct Premises {
    defaults: Defaults,
    editions: Vec<Option<u64>>,
}

/// What one look at a workload gives.
#[derive(Default)]
pub struct ReconcileResult {
    /// What its Events are about.
    pub owner: Owner,
    pub orders: Vec<Order>,
    pub copy_writes: Vec<CopyWrite>,
    /// Without these records, the next leader would repeat the orders.
    pub store_first: Vec<Shard>,
    /// Only those that the previous look did not have.
    pub notices: Vec<Notice>,
    /// Commands that failed as they had before.
    pub failed_again: Vec<Reason>,
    /// What must be observed for it, beyond the objects that the controller watches anyway.
    pub extra_watches: Wanted,
    /// A change waits for a release, which may have begun or ended before this leader's watch.
    pub lists_helm_releases: bool,
    /// A source has yet to be read, so nothing was reconciled.
    pub is_waiting: bool,
    /// In a dry run: `rollout` if one would begin now, or the name of the hold that a change would get.
    pub not_done: Option<&'static str>,
    pub statuses: Vec<PodSetStatus>,
    pub summary: Summary,
}

/// How some like pods stand.
pub struct PodSetStatus {
    pub pods: Vec<Arc<str>>,
    pub status: ConfigStatus,
}

/// What the metrics say of one workload.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub stale_since: Option<Time>,
    pub hold: Option<Hold>,
    pub has_failed: bool,
    /// A workload has failed in its turn in the group.
    pub is_group_halted: bool,
}

impl Summary {
    fn of(step: &Step) -> Self {
        let mut group_turns = step.assessments().filter_map(|assessment| assessment.group_turns.as_ref());
        Self {
            stale_since: step.stale_since(),
            hold: step.hold(),
            has_failed: step.rollout_has_failed(),
            is_group_halted: group_turns.any(|view| view.failed.is_some()),
        }
    }
}
