//! The reconciler of one pod, which is told from the controller's cache what a sidecar in that pod would have seen.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    inventory::Inventory,
    kept::RevisionRecord,
    library::{Lookup, SourceCache},
    records::{CachedPod, ResolvedWorkload},
    terms::{FleetSettings, WorkloadKey},
};
use crate::{
    decide::{
        PodReconciler, Step,
        baseline::{Inherited, history::Exposure, starts::Starts},
        input::{Observation, OriginName, Trouble, Wanted, WatchSubject},
        memory::Memory,
        status::ConfigStatus,
    },
    model::{clock::Time, source::Source},
};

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
        settings: &FleetSettings,
    ) -> Self {
        let mut memory = Memory::new(settings.salt.clone(), pod.created);
        // The history is better evidence than the checksum on the pod.
        memory.baseline.inherited = Some(Inherited { compared: Time::EPOCH, matches: None });
        sibling.map(Self::revision_record).or(revision_record).unwrap_or_default().put_in(&mut memory);
        if let Some(Memory { pending, ledger, ready_since, .. }) = sibling.map(|sibling| &sibling.reconciler.memory) {
            (memory.pending, memory.ledger, memory.ready_since) = (pending.clone(), ledger.clone(), *ready_since);
        }
        let mut reconciler = PodReconciler::new(memory, settings.profiles, settings.progress_deadline);
        reconciler.serve_as(settings.form);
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

    pub fn set_members(&mut self, pods: &[&CachedPod]) {
        self.members = pods.iter().map(|pod| Arc::clone(&pod.name)).collect();
        self.newest = pods.iter().map(|pod| pod.created).fold(self.newest, Time::max);
    }

    pub fn revision_record(&self) -> RevisionRecord {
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
        served_since: impl Fn(&Source) -> Time,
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
