//! The judge of one pod, which is told from the controller's records what a sidecar in that pod would have seen.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    inventory::Inventory,
    kept::Keepsake,
    library::{Library, Lookup},
    records::{PodRecord, Subject},
    terms::{CaseId, FleetSettings},
};
use crate::{
    decide::{
        PodJudge, Step,
        baseline::{Inherited, history::Exposure, starts::Starts},
        input::{Observation, OriginName, Trouble, Wanted, WatchSubject},
        memory::Memory,
        status::ConfigStatus,
    },
    model::{clock::Time, source::Source},
};

pub struct Witness {
    pod: Arc<str>,
    /// No other witness of the workload has had this name. What is observed for it comes back under it.
    pub name: Arc<str>,
    pub uid: Box<str>,
    pub revision: Box<str>,
    pub judge: PodJudge,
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
    subject: Option<Subject>,
    editions: BTreeMap<Source, Option<u64>>,
}

impl Witness {
    /// It takes over from a `sibling` of the same template if there is one, and otherwise starts from `keepsake`.
    pub fn new(
        pod: &PodRecord,
        number: u64,
        sibling: Option<&Self>,
        keepsake: Option<Keepsake>,
        settings: &FleetSettings,
    ) -> Self {
        let mut memory = Memory::new(settings.salt.clone(), pod.created);
        // The history is a better witness than the checksum on the pod.
        memory.baseline.inherited = Some(Inherited { compared: Time::EPOCH, matches: None });
        sibling.map(Self::keepsake).or(keepsake).unwrap_or_default().put_in(&mut memory);
        if let Some(Memory { pending, ledger, ready_since, .. }) = sibling.map(|sibling| &sibling.judge.memory) {
            (memory.pending, memory.ledger, memory.ready_since) = (pending.clone(), ledger.clone(), *ready_since);
        }
        let mut judge = PodJudge::new(memory, settings.profiles, settings.progress_deadline);
        judge.serve_as(settings.form);
        Self {
            pod: Arc::clone(&pod.name),
            name: format!("{}/{number}", pod.name).into(),
            uid: pod.uid.clone(),
            revision: pod.shape.revision.clone(),
            judge,
            members: Vec::new(),
            has_news: false,
            newest: pod.created,
            exposure: pod.exposure.clone(),
            origin: None,
            pod_version: Box::default(),
            subject: None,
            editions: BTreeMap::new(),
        }
    }

    pub fn stand_for(&mut self, pods: &[&PodRecord]) {
        self.members = pods.iter().map(|pod| Arc::clone(&pod.name)).collect();
        self.newest = pods.iter().map(|pod| pod.created).fold(self.newest, Time::max);
    }

    pub fn keepsake(&self) -> Keepsake {
        Keepsake::of(&self.judge, self.newest)
    }

    pub fn tell_of_the_pod(&mut self, case: &CaseId, inventory: &Inventory, now: Time) {
        let Some(record) = inventory.pod(&self.pod).filter(|record| record.uid == self.uid) else { return };
        if record.version != self.pod_version {
            let pod = record.pod(&case.namespace);
            (self.pod_version, self.exposure) = (record.version.clone(), record.exposure.clone());
            self.judge.memory.baseline.starts = Starts::from_afar(&pod, record.shown());
            self.judge.overview.was_ready = record.health.was_ready;
            self.judge.observe(Observation::Pod(Some(Box::new(pod))), now);
            self.origin = self.judge.wanted().origin.map(|wanted| wanted.name).or(self.origin.take());
        }
        if let Some(name) = &self.origin {
            self.judge.observe(Observation::Origin(inventory.origin(name)), now);
        }
    }

    /// `earlier` is the workload as it was last judged. From that a new judge learns the last good settings.
    pub fn tell_of_the_workload(&mut self, earlier: Option<&Subject>, subject: Option<&Subject>, now: Time) {
        let Some(name) = self.judge.wanted().workload else { return };
        if subject.is_none() {
            return self.judge.observe(Observation::Workload(name, None), now);
        }
        for state in earlier.filter(|_| self.subject.is_none()).into_iter().chain(subject) {
            if self.subject.as_ref() != Some(state) {
                self.judge.observe(Observation::Workload(name.clone(), Some(Box::new(state.workload()))), now);
                self.subject = Some(state.clone());
            }
        }
    }

    /// Returns whether there was any news, which can make it want other sources.
    ///
    /// `served_since` gives the time from which an edit of a source must reach the pod.
    pub fn tell_of_the_sources(
        &mut self,
        case: &CaseId,
        library: &Library,
        served_since: impl Fn(&Source) -> Time,
        now: Time,
    ) -> bool {
        let wanted = self.judge.wanted().objects;
        self.editions.retain(|source, _| wanted.contains_key(source));
        let mut has_news = false;
        for (source, object) in wanted {
            match library.look_up(case, &source, &object) {
                Lookup::Unread => {}
                Lookup::Refused(why) => {
                    has_news |= self.editions.insert(source.clone(), None) != Some(None);
                    self.judge
                        .observe(Observation::Trouble(WatchSubject::Source(source), Trouble::Unreadable(why)), now);
                }
                Lookup::Live(_, entry) if self.editions.get(&source) == Some(&Some(entry.edition)) => {}
                Lookup::Live(live, entry) => {
                    has_news = true;
                    self.editions.insert(source.clone(), Some(entry.edition));
                    let past = entry.history.since(&self.exposure, served_since(&source));
                    self.judge.observe(Observation::SharedSource(source.clone(), live.clone(), past), now);
                    if let Some(cause) = &entry.check_failure {
                        let (version, findings) = (live.sighting.version.clone(), Err(cause.to_string()));
                        self.judge.observe(Observation::Checked { source, version, findings }, now);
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
    pub fn errands(&self) -> Wanted {
        let Wanted { patterns, dependency, refresh, activity, leases, holder, .. } = self.judge.wanted();
        Wanted { patterns, dependency, refresh, activity, leases, holder, ..Wanted::default() }
    }

    /// It lacks the version of the pod, which differs between its members.
    pub fn status(&self, step: &Step, now: Time) -> ConfigStatus {
        let mut status = self.judge.status(step);
        for source in self.editions.keys() {
            status.objects.entry(source.to_string()).or_default();
        }
        // The controller judges only while its watches are open.
        for object in status.objects.values_mut() {
            object.heard = object.version.map(|_| now);
        }
        status
    }
}
