//! Takes what the controller observes, and has the workloads that it concerns judged.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    agenda::Agenda,
    capacity::Capacity,
    case::Case,
    inventory::{Inventory, ObjectKind},
    kept::{Checkpoint, Kept, Record, Shard, ShardContent, Shards, WATCH_LAG},
    library::{Arrived, Library, resolve},
    records::{OriginRecord, PodEvidence, PodRecord, WorkloadRecord},
    scene::Scene,
    shelf::Shelf,
    terms::{CaseId, FleetSettings, Ruling},
};
use crate::{
    decide::{
        alarm::Alarm,
        baseline::{
            history::{Change, Exposure},
            timeline::Gap,
        },
        input::Observation,
        outcome::{Job, Outcome},
        rule::Hold,
    },
    model::{
        clock::Time,
        finding::Finding,
        objects::{
            Meta,
            origin::Origin,
            pod::Pod,
            workload::{Workload, WorkloadKind},
        },
        source::Source,
    },
};

/// After its first look at every workload, a new leader has found all the readers of each source within this time.
const CATCHING_UP: Duration = Duration::from_mins(1);
const PAUSE_AFTER_A_PANIC: Duration = Duration::from_secs(30);

pub struct Fleet {
    pub library: Library,
    pub shards: Shards,
    settings: FleetSettings,
    /// The namespaces to serve. `None` for all.
    selected: Option<BTreeSet<String>>,
    /// When each namespace came into the scope, if that was after this leader had caught up.
    selected_since: BTreeMap<String, Time>,
    inventories: BTreeMap<Arc<str>, Inventory>,
    cases: BTreeMap<CaseId, Case>,
    agenda: Agenda,
    capacity: Capacity,
    /// From the records, by UID, until each pod has been listed.
    evidence: BTreeMap<Box<str>, PodEvidence>,
    /// From then on it knows every pod that may need a past state of a source.
    knows_all_readers: Option<Time>,
}

impl Fleet {
    /// `checkpoint` is the previous leader's.
    pub fn new(settings: FleetSettings, selected: Option<BTreeSet<String>>, checkpoint: Checkpoint) -> Self {
        Self {
            library: Library::default(),
            shards: Shards::new(checkpoint),
            selected,
            selected_since: BTreeMap::new(),
            inventories: BTreeMap::new(),
            cases: BTreeMap::new(),
            agenda: Agenda::default(),
            capacity: Capacity::new(settings.max_rollouts),
            evidence: BTreeMap::new(),
            knows_all_readers: None,
            settings,
        }
    }

    pub fn selected(&self) -> Option<&BTreeSet<String>> {
        self.selected.as_ref()
    }

    pub fn serves(&self, namespace: &str) -> bool {
        self.selected.as_ref().is_none_or(|selected| selected.contains(namespace))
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
        self.library.lose_track(|source| source.namespace.as_deref() == Some(namespace));
        self.change(namespace, |inventory| inventory.top_uids().into_iter().collect());
    }

    /// Applies a change to one namespace, and puts the owners that it returns on the agenda.
    fn change(&mut self, namespace: &str, apply: impl FnOnce(&mut Inventory) -> Vec<Arc<str>>) {
        let known = self.inventories.get_key_value(namespace).map(|(name, _)| Arc::clone(name));
        let namespace = known.unwrap_or_else(|| namespace.into());
        let inventory = self.inventories.entry(Arc::clone(&namespace)).or_default();
        let concerned = apply(inventory);
        if inventory.is_empty() {
            self.inventories.remove(&namespace);
        }
        for uid in concerned {
            self.agenda.add(CaseId { namespace: Arc::clone(&namespace), uid });
        }
    }

    /// A pod that is not `watched` comes from a list.
    pub fn observe_pod(&mut self, pod: Pod, watched: bool, now: Time) {
        let (namespace, name) = (namespace_of(&pod.metadata).to_owned(), pod.metadata.name.clone());
        let label = &self.settings.profiles.component_label;
        let evidence = self.evidence.remove(&*pod.metadata.uid);
        let recorded = evidence.map(|it| PodRecord::new(pod.clone(), None, false, label, now).with_evidence(it));
        self.change(&namespace, |inventory| {
            let earlier = inventory.pod(&name).filter(|earlier| *earlier.uid == pod.metadata.uid).or(recorded.as_ref());
            let record = pod.spec.sidecar().is_none().then(|| PodRecord::new(pod, earlier, watched, label, now));
            inventory.set_pod(&name, record)
        });
    }

    pub fn observe_origin(&mut self, kind: ObjectKind, origin: &Origin) {
        let is_of_use = match origin.metadata.controller() {
            _ if kind == ObjectKind::ReplicaSet => origin.spec.replicas > 0 || origin.status.replicas > 0,
            owner => owner.is_some_and(|owner| owner.kind == WorkloadKind::DaemonSet.kind()),
        };
        let record = is_of_use.then(|| OriginRecord::new(origin));
        self.change(namespace_of(&origin.metadata), |inventory| {
            inventory.set_origin(kind, &origin.metadata.name, record)
        });
    }

    pub fn observe_workload(&mut self, kind: WorkloadKind, workload: Workload, now: Time) {
        let (namespace, uid) = (namespace_of(&workload.metadata).to_owned(), workload.metadata.uid.clone());
        self.change(&namespace, |inventory| {
            let record = WorkloadRecord::new(kind, workload, inventory.workload(&uid), now);
            inventory.set_workload(&uid, Some(record))
        });
    }

    pub fn forget(&mut self, kind: ObjectKind, namespace: &str, name: &str, uid: &str) {
        self.change(namespace, |inventory| match kind {
            ObjectKind::Pod => inventory.set_pod(name, None),
            ObjectKind::Workload(_) => inventory.set_workload(uid, None),
            ObjectKind::ReplicaSet | ObjectKind::ControllerRevision => inventory.set_origin(kind, name, None),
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
        let Some(change) = self.library.observe(source, arrived, &self.settings.salt, now) else { return false };
        if change != Change::Nothing {
            if self.knows_all_readers.is_some_and(|since| now >= since) {
                self.prune(source, now);
            }
            self.shards.note_change(Shard::of_a_source(source), change == Change::Undated);
        }
        self.change_shelf(source, |_| {});
        true
    }

    fn prune(&mut self, source: &Source, now: Time) {
        let Some(entry) = self.library.shelves.get_mut(source) else { return };
        let panels = entry.readers().filter_map(|reader| self.cases.get(reader)?.panel.as_ref());
        let moments = panels.flat_map(|panel| &panel.witnesses).flat_map(|it| it.judge.memory.baseline.moments());
        let moments: Vec<_> =
            moments.map(|moment| Exposure { reads: [moment].into(), ..Exposure::default() }).collect();
        let pods =
            entry.readers().filter_map(|reader| Some(self.inventories.get(&reader.namespace)?.pods_of(&reader.uid)));
        let exposures: Vec<&Exposure> = pods.flatten().map(|pod| &pod.exposure).chain(&moments).collect();
        entry.history.prune(&exposures, now);
    }

    /// `cause` reads as the end of "cannot read configmap/x: ".
    pub fn refuse_source(&mut self, source: &Source, cause: &str) {
        self.change_shelf(source, |entry| entry.refuse(cause));
    }

    /// Takes what the gate found in that version of the source, or why it could not check.
    pub fn note_check(&mut self, source: &Source, version: &str, findings: &Result<Vec<Finding>, String>) {
        self.change_shelf(source, |entry| {
            let linted = entry.views.iter_mut().filter(|view| view.wanted.lint.is_some());
            for live in linted.filter_map(|view| view.live.as_mut()).filter(|live| live.sighting.version == version) {
                live.findings = findings.clone().ok();
                entry.check_failure = findings.as_ref().err().map(|cause| cause.as_str().into());
                entry.edition += 1;
            }
        });
    }

    fn change_shelf(&mut self, source: &Source, apply: impl FnOnce(&mut Shelf)) {
        let Some(entry) = self.library.shelves.get_mut(source) else { return };
        apply(entry);
        entry.readers().for_each(|reader| self.agenda.add(reader.clone()));
    }

    /// Passes on what was observed for the errands of one judge.
    pub fn tell(&mut self, case: &CaseId, judge: &str, observation: Observation, now: Time) {
        if let Some(panel) = self.cases.get_mut(case).and_then(|case| case.panel.as_mut()) {
            panel.tell(judge, observation, now);
            self.agenda.add(case.clone());
        }
    }

    pub fn finish(&mut self, case: &CaseId, job: &Job, outcome: Outcome, now: Time) {
        if let Some(panel) = self.cases.get_mut(case).and_then(|case| case.panel.as_mut()) {
            panel.finish(job, outcome, now);
            self.agenda.add(case.clone());
        }
    }

    /// Puts the pod's workload on the agenda, and returns it.
    pub fn ask_about(&mut self, namespace: &str, pod: &str) -> Option<CaseId> {
        let (namespace, inventory) = self.inventories.get_key_value(namespace)?;
        let case = CaseId { namespace: Arc::clone(namespace), uid: inventory.top_uid(inventory.pod(pod)?)? };
        self.agenda.add(case.clone());
        Some(case)
    }

    pub fn version_of(&self, namespace: &str, pod: &str) -> Option<&str> {
        Some(&self.inventories.get(namespace)?.pod(pod)?.version)
    }

    /// The next workload to judge, among the namespaces whose objects are all known.
    pub fn next(&mut self, is_ready: impl Fn(&str) -> bool, now: Time) -> Option<CaseId> {
        self.agenda.next(is_ready, now)
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.agenda.next_alarm()
    }

    /// Call it whenever the agenda is worked off. It is not `complete` while a watch is down.
    pub fn note_survey(&mut self, is_complete: bool, now: Time) {
        self.capacity.note_survey();
        self.capacity.admitted().for_each(|case| self.agenda.add(case.clone()));
        if is_complete {
            self.shards.note_caught_up(now);
            self.knows_all_readers.get_or_insert(now + CATCHING_UP);
            self.evidence.clear();
        }
    }

    /// `None` if the workload is not served.
    pub fn judge(&mut self, id: &CaseId, now: Time) -> Option<Ruling> {
        let inventory = self.inventories.get(&id.namespace).filter(|_| self.serves(&id.namespace));
        let Some(mut scene) = inventory.and_then(|inventory| Scene::of(id, inventory, &self.settings)) else {
            self.close(id, now);
            return None;
        };
        let case = self.cases.entry(id.clone()).or_insert_with(|| Case::new(id, Kept::default()));
        let its_shards = |case: &Case| -> BTreeSet<Shard> {
            let sources = case.sources().filter_map(|source| self.library.shelves.get(&resolve(source, id)));
            sources.map(|source| source.shard).chain([case.shard]).collect()
        };
        scene.is_unrecorded = its_shards(case).into_iter().any(|shard| self.shards.is_failing(shard));
        scene.has_room = self.capacity.has_room_for(id);
        let lower_bounds = [
            Some(self.settings.installed + Gap::ROUNDING),
            Some(self.shards.unrecorded_since(case.shard)),
            self.selected_since.get(&*id.namespace).copied(),
            // What a workload begins to watch under this leader's eyes, it did not watch before.
            case.has_been_judged().then(|| now - WATCH_LAG),
        ];
        scene.served_since = lower_bounds.into_iter().flatten().fold(scene.served_since, Time::max);

        let (before, mut alarm) = (case.kept.clone(), Alarm::new(now));
        let mut ruling = case.judge(&scene, &mut self.library, &mut alarm);
        let is_waiting = ruling.verdicts.iter().any(|verdict| verdict.status.hold == Some(Hold::Capacity));
        self.capacity.note(id, case.is_rolling(&scene, &mut alarm), is_waiting);
        self.capacity.admitted().for_each(|case| self.agenda.add(case.clone()));
        self.agenda.set_alarm(id, alarm.wake);

        if case.kept != before {
            let is_counted = case.kept.evictions != before.evictions || case.kept.rollout != before.rollout;
            self.shards.note_change(case.shard, is_counted);
        }
        if !ruling.orders.is_empty() {
            let sources = case.sources().map(|source| Shard::of_a_source(&resolve(source, id)));
            ruling.store_first = sources.chain([case.shard]).filter(|shard| self.shards.is_urgent(*shard)).collect();
        }
        Some(ruling)
    }

    /// Its judges are gone, so it starts again from its record.
    pub fn retry_after_a_panic(&mut self, id: &CaseId, now: Time) {
        self.agenda.set_alarm(id, Some(now + PAUSE_AFTER_A_PANIC));
        self.capacity.note(id, false, false);
        self.capacity.admitted().for_each(|case| self.agenda.add(case.clone()));
    }

    /// Drops all that is known of a workload's past.
    fn close(&mut self, id: &CaseId, now: Time) {
        self.agenda.set_alarm(id, None);
        let Some(case) = self.cases.remove(id) else { return };
        case.unsubscribe(id, &mut self.library, now);
        self.shards.note_change(case.shard, false);
        self.capacity.note(id, false, false);
        self.capacity.admitted().for_each(|case| self.agenda.add(case.clone()));
    }

    /// Call it about twice a minute.
    pub fn tidy(&mut self, now: Time) {
        for shard in self.library.tidy(now) {
            self.shards.note_change(shard, false);
        }
    }

    /// What to store in that shard now.
    pub fn content(&self, shard: Shard) -> ShardContent {
        let mut records = Vec::new();
        for (name, source) in self.library.shelves.iter().filter(|(_, source)| source.shard == shard) {
            records.push(Record::Source { name: name.clone(), history: source.history.clone() });
        }
        for (id, case) in self.cases.iter().filter(|(_, case)| case.shard == shard) {
            records.push(Record::Workload { id: id.clone(), kept: case.kept.clone() });
        }
        ShardContent { shard, is_partial: self.shards.lost().contains(&shard), records }
    }

    /// Has the workloads with a change under way told of it.
    pub fn note_failure_to_store(&mut self, shard: Shard) {
        if self.shards.note_failure(shard) {
            let active = self.cases.iter().filter(|(_, case)| case.panel.is_some());
            active.for_each(|(id, _)| self.agenda.add(id.clone()));
        }
    }

    /// Call it before the first observation.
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
            Record::Source { name, history } => self.library.restore(name, history, now),
            Record::Workload { id, kept } => {
                self.evidence.extend(kept.pods.clone());
                self.cases.insert(id.clone(), Case::new(&id, kept));
                self.agenda.add(id);
            }
        }
    }

    pub fn workloads(&self) -> usize {
        self.cases.len()
    }

    pub fn rollouts_in_progress(&self) -> usize {
        self.capacity.in_progress()
    }
}

fn namespace_of(metadata: &Meta) -> &str {
    metadata.namespace.as_deref().unwrap_or_default()
}
