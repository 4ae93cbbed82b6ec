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
    kept::Record,
    library::{Arrived, Library, resolve},
    records::{OriginRecord, PodRecord, WorkloadRecord},
    scene::Scene,
    shelf::Shelf,
    terms::{CaseId, FleetSettings, RecordName, Ruling},
};
use crate::{
    decide::{
        alarm::Alarm,
        baseline::history::{Change, Exposure},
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

/// A source is read within this time of the first pod that needs it.
const FIRST_READING: Duration = Duration::from_secs(15);
/// A new leader has read every source after this time.
const CATCHING_UP: Duration = Duration::from_mins(5);

pub struct Fleet {
    pub library: Library,
    /// The records that differ from what is stored.
    pub unsaved: BTreeSet<RecordName>,
    settings: FleetSettings,
    /// The namespaces to serve. `None` for all.
    selected: Option<BTreeSet<String>>,
    inventories: BTreeMap<Arc<str>, Inventory>,
    cases: BTreeMap<CaseId, Case>,
    agenda: Agenda,
    capacity: Capacity,
    /// The sources with a change that the cluster does not date, until their records are stored.
    undated: BTreeSet<Source>,
}

impl Fleet {
    pub fn new(settings: FleetSettings, selected: Option<BTreeSet<String>>) -> Self {
        Self {
            library: Library::default(),
            unsaved: BTreeSet::new(),
            selected,
            inventories: BTreeMap::new(),
            cases: BTreeMap::new(),
            agenda: Agenda::default(),
            capacity: Capacity::new(settings.max_rollouts),
            undated: BTreeSet::new(),
            settings,
        }
    }

    pub fn selected(&self) -> Option<&BTreeSet<String>> {
        self.selected.as_ref()
    }

    pub fn serves(&self, namespace: &str) -> bool {
        self.selected.as_ref().is_none_or(|selected| selected.contains(namespace))
    }

    pub fn select(&mut self, namespace: &str, is_selected: bool) {
        if self.serves(namespace) == is_selected {
            return;
        }
        let selected = self.selected.get_or_insert_default();
        if is_selected {
            selected.insert(namespace.to_owned());
        } else {
            selected.remove(namespace);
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
        self.change(&namespace, |inventory| {
            let earlier = inventory.pod(&name).filter(|earlier| *earlier.uid == pod.metadata.uid);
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

    pub fn observe_workload(&mut self, kind: WorkloadKind, workload: Workload) {
        let (namespace, uid) = (namespace_of(&workload.metadata).to_owned(), workload.metadata.uid.clone());
        self.change(&namespace, |inventory| inventory.set_workload(&uid, Some(WorkloadRecord::new(kind, workload))));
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
        let FleetSettings { salt, installed, unattended_since, started, .. } = &self.settings;
        let attended_until = if now < *started + CATCHING_UP { *unattended_since } else { now };
        let doubt_after = (attended_until - FIRST_READING).max(*installed);
        let Some(change) = self.library.observe(source, arrived, salt, doubt_after, now) else { return false };
        if change != Change::Nothing {
            self.prune(source, now);
            self.unsaved.insert(RecordName::Source(source.clone()));
            self.undated.extend((change == Change::Undated).then(|| source.clone()));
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

    /// Call it once every workload has been judged.
    pub fn note_survey(&mut self) {
        self.capacity.note_survey();
        self.capacity.admitted().for_each(|case| self.agenda.add(case.clone()));
    }

    /// `None` if the workload is not served.
    pub fn judge(&mut self, id: &CaseId, now: Time) -> Option<Ruling> {
        let inventory = self.inventories.get(&id.namespace).filter(|_| self.serves(&id.namespace));
        let has_room = self.capacity.has_room_for(id);
        let Some(scene) = inventory.and_then(|inventory| Scene::of(id, inventory, &self.settings, has_room)) else {
            self.close(id, now);
            return None;
        };
        let (case, mut alarm) = (self.cases.entry(id.clone()).or_default(), Alarm::new(now));
        let kept_before = case.kept.clone();
        let mut ruling = case.judge(&scene, &mut self.library, &mut alarm);
        if case.kept != kept_before {
            self.unsaved.insert(RecordName::Workload(id.clone()));
        }
        if !ruling.orders.is_empty() {
            let undated =
                case.sources().map(|source| resolve(source, id)).filter(|source| self.undated.contains(source));
            let is_a_new_round = case.kept != kept_before && case.kept.iter().any(|kept| kept.evictions.is_some());
            let round = is_a_new_round.then(|| RecordName::Workload(id.clone()));
            ruling.store_first = undated.map(RecordName::Source).chain(round).collect();
        }
        let is_waiting = ruling.verdicts.iter().any(|verdict| verdict.step.hold() == Some(Hold::Capacity));
        self.capacity.note(id, case.is_rolling(&scene, &mut alarm), is_waiting);
        self.capacity.admitted().for_each(|case| self.agenda.add(case.clone()));
        self.agenda.set_alarm(id, alarm.wake);
        Some(ruling)
    }

    /// Drops all that is known of a workload's past.
    pub fn close(&mut self, id: &CaseId, now: Time) {
        let Some(case) = self.cases.remove(id) else { return };
        case.unsubscribe(id, &mut self.library, now);
        self.unsaved.extend(case.kept.map(|_| RecordName::Workload(id.clone())));
        self.capacity.note(id, false, false);
        self.capacity.admitted().for_each(|case| self.agenda.add(case.clone()));
        self.agenda.set_alarm(id, None);
    }

    /// Call it about twice a minute.
    pub fn tidy(&mut self, now: Time) {
        self.unsaved.extend(self.library.tidy(now).into_iter().map(RecordName::Source));
    }

    /// What to store under that name now. `None` if nothing.
    pub fn record(&self, name: &RecordName) -> Option<Record> {
        Some(match name {
            RecordName::Source(name) => {
                Record::Source { name: name.clone(), history: self.library.shelves.get(name)?.history.clone() }
            }
            RecordName::Workload(id) => Record::Workload { id: id.clone(), kept: *self.cases.get(id)?.kept.clone()? },
        })
    }

    pub fn note_stored(&mut self, name: &RecordName) {
        if let RecordName::Source(source) = name
            && !self.unsaved.contains(name)
        {
            self.undated.remove(source);
        }
    }

    /// Call it before the first observation.
    pub fn restore(&mut self, record: Record) {
        match record {
            Record::Source { name, history } => self.library.restore(name, history, self.settings.started),
            Record::Workload { id, kept } => {
                self.cases.entry(id.clone()).or_default().kept = Some(Box::new(kept));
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
