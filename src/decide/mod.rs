//! Observations and a clock in, decisions out, as data. No I/O.
//!
//! [`World`] gathers what the observers report. [`World::step`] turns that into the facts for [`rule::decide`], and
//! the decision into a command and notices.

mod annotated;
pub mod baseline;
mod explain;
mod gate;
pub mod input;
pub mod memory;
pub mod outcome;
mod progress;
pub mod rule;
#[cfg(test)]
mod simulation;
pub mod step;
#[cfg(test)]
mod tests;
mod wanted;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use self::{
    annotated::InForce,
    input::{Live, Observation, Seen, Subject, Trouble},
    memory::{Memory, Tried},
    outcome::Acting,
    progress::Progress,
    rule::{Decision, Facts, Standing},
};
use crate::{
    model::{
        clock::Time,
        last_change::LastChange,
        notice::Notice,
        objects::{Owner, pod::Pod, workload::WorkloadKind},
        source::Source,
    },
    policy::annotations::{CHECKSUM, LAST_CHANGE},
};

/// A time further ahead than this was not written by a working clock, and would hold rollouts until then.
const MAX_CLOCK_SKEW: Duration = Duration::from_mins(1);

/// Longer than any replica waits for its turn.
const FRESH: Duration = Duration::from_secs(8);

pub struct World {
    pub memory: Memory,
    /// Always [`rule::decide`], except where a test breaks it on purpose.
    rule: fn(&Facts<'_>, Time) -> Decision,
    pod: Option<Pod>,
    owner: Ownership,
    seen: Option<Seen>,
    in_force: Option<InForce>,
    live: BTreeMap<Source, Live>,
    discovered: BTreeSet<Source>,
    readable_volumes: BTreeSet<String>,
    troubles: BTreeMap<Subject, Trouble>,
    /// When the pod and each source were last read.
    heard: BTreeMap<Subject, Time>,
    /// The version of each source since which it lacks a key that the pod needs.
    lacking_since: BTreeMap<Source, String>,
    acting: Acting,
    progress: Progress,
    /// Things that happened once, for the next step to hand out.
    news: Vec<Notice>,
}

enum Ownership {
    Unknown,
    Bare,
    By(Owner),
}

impl World {
    pub fn new(memory: Memory, progress_deadline: Duration) -> Self {
        Self {
            discovered: memory.baseline.sources.keys().cloned().collect(),
            memory,
            rule: rule::decide,
            pod: None,
            owner: Ownership::Unknown,
            seen: None,
            in_force: None,
            live: BTreeMap::new(),
            readable_volumes: BTreeSet::new(),
            troubles: BTreeMap::new(),
            heard: BTreeMap::new(),
            lacking_since: BTreeMap::new(),
            acting: Acting::default(),
            progress: Progress::new(progress_deadline),
            news: Vec::new(),
        }
    }

    pub fn observe(&mut self, observation: Observation, now: Time) {
        match observation {
            Observation::Pod(pod) => {
                self.hear(Subject::Pod, now);
                self.pod = pod.map(|pod| *pod);
                self.read_annotations();
            }
            Observation::Owner(owner) => {
                self.owner = owner.map_or(Ownership::Bare, Ownership::By);
                self.read_annotations();
            }
            Observation::Workload(seen) => {
                self.troubles.remove(&Subject::Workload);
                self.seen = seen.map(|seen| *seen);
                self.read_annotations();
                self.note_rollout(now);
            }
            Observation::Source(source, live) => self.observe_source(source, live, now),
            Observation::Checked { source, version, findings } => {
                if self.live.get(&source).is_some_and(|live| live.sighting.version == version) {
                    self.note_findings(&source, findings);
                }
            }
            Observation::Volume(volume, sighting) => {
                self.troubles.remove(&Subject::Volume(volume.clone()));
                self.memory.baseline.record_volume(&volume, &sighting, self.pod.as_ref(), now);
                self.readable_volumes.insert(volume);
            }
            Observation::Discovered(source) => {
                // It exists, whatever its own watch last said.
                self.heard.entry(Subject::Source(source.clone())).and_modify(|heard| *heard = now);
                self.discover(source);
            }
            Observation::Trouble(subject, trouble) => {
                match (&subject, &trouble) {
                    (Subject::Volume(volume), _) => drop(self.readable_volumes.remove(volume)),
                    (Subject::Source(source), Trouble::Denied(_) | Trouble::Unreadable(_)) => {
                        drop(self.live.remove(source));
                    }
                    _ => {}
                }
                self.troubles.insert(subject, trouble);
            }
            Observation::Recovered(subject) => drop(self.troubles.remove(&subject)),
        }
    }

    fn hear(&mut self, subject: Subject, now: Time) {
        self.troubles.remove(&subject);
        self.heard.insert(subject, now);
    }

    /// Whether what is known of `subject` may be outdated. A fresh list counts, even if the watch after it failed.
    fn is_out_of_touch(&self, subject: &Subject, now: Time) -> bool {
        self.troubles.contains_key(subject) && self.heard.get(subject).is_none_or(|heard| now >= *heard + FRESH)
    }

    fn observe_source(&mut self, source: Source, live: Live, now: Time) {
        // A report may have been on its way when the source left the policy.
        if !self.in_force.as_ref().is_some_and(|in_force| in_force.policy.sources.contains_key(&source)) {
            return;
        }
        self.hear(Subject::Source(source.clone()), now);
        self.memory.baseline.record_source(&source, &live.sighting, self.pod.as_ref(), now);
        if live.immutable {
            self.memory.immutable.insert(source.clone());
        }
        self.live.insert(source, live);
    }

    /// Remembers a rollout that the template shows, whichever replica started it.
    fn note_rollout(&mut self, now: Time) {
        let Some(seen) = &self.seen else { return };
        let annotations = &seen.workload.template().metadata.annotations;
        let landed =
            self.memory.attempt.as_ref().is_some_and(|ours| annotations.get(LAST_CHANGE) == Some(&ours.last_change));
        let change = LastChange::of(annotations).filter(|change| change.time <= now + MAX_CLOCK_SKEW);
        if let Some((change, checksum)) = change.zip(annotations.get(CHECKSUM).cloned()) {
            self.remember_rollout(change.time, checksum);
        }
        if landed {
            self.announce_rollout();
        }
    }

    fn remember_rollout(&mut self, at: Time, checksum: String) {
        if Some(at) <= self.memory.last_rollout {
            return;
        }
        self.memory.last_rollout = Some(at);
        if Some(at) > self.inherited_change().map(|change| change.time) {
            let earlier =
                self.memory.tried.take().filter(|tried| tried.checksum == checksum).map_or(0, |tried| tried.count);
            self.memory.tried = Some(Tried { checksum, count: earlier.saturating_add(1), at });
        }
    }

    /// The rollout that this pod's template came from.
    fn inherited_change(&self) -> Option<LastChange> {
        LastChange::of(&self.pod.as_ref()?.metadata.annotations)
    }

    fn rollable_kind(&self) -> Option<WorkloadKind> {
        match &self.owner {
            Ownership::By(owner) => WorkloadKind::of(&owner.api_version, &owner.kind),
            Ownership::Bare | Ownership::Unknown => None,
        }
    }

    fn standing(&self, pod: &Pod) -> Standing {
        if self.rollable_kind().is_none() {
            return Standing::Unrollable;
        }
        let Some(Seen { kind, workload, pod_revision }) = &self.seen else { return Standing::Unknown };
        let meta = &workload.metadata;
        let is_current = if *kind == WorkloadKind::StatefulSet {
            let owned = pod.metadata.controller().is_some_and(|owner| owner.uid == meta.uid);
            let revision = pod.metadata.labels.get("controller-revision-hash");
            (owned && workload.status.observed_generation >= meta.generation)
                .then(|| revision == Some(&workload.status.update_revision))
        } else {
            pod_revision.map(|revision| revision == workload.spec.template.digest)
        };
        match is_current {
            _ if meta.deletion_timestamp.is_some() || self.acting.has_patched(meta) => Standing::Unknown,
            Some(true) => Standing::Current,
            Some(false) => Standing::Old,
            None => Standing::Unknown,
        }
    }

    pub fn knows_its_owner(&self) -> bool {
        !matches!(self.owner, Ownership::Unknown)
    }

    /// What Events are about: the workload, or else the pod.
    pub fn event_target(&self) -> Option<Owner> {
        if let (Ownership::By(owner), Some(_)) = (&self.owner, self.rollable_kind()) {
            let uid = self.seen.as_ref().map_or(&owner.uid, |seen| &seen.workload.metadata.uid);
            return Some(Owner { uid: uid.clone(), ..owner.clone() });
        }
        let meta = &self.pod.as_ref()?.metadata;
        Some(Owner {
            api_version: "v1".into(),
            kind: "Pod".into(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            controller: false,
        })
    }

    /// The resource version of each object that the next step judges.
    pub fn versions(&self) -> impl Iterator<Item = (Subject, &str)> {
        let pod = self.pod.iter().map(|pod| (Subject::Pod, pod.metadata.resource_version.as_str()));
        let workload =
            self.seen.iter().map(|seen| (Subject::Workload, seen.workload.metadata.resource_version.as_str()));
        let objects = self.live.iter().filter(|(source, live)| !source.is_path() && !self.awaits_check(source, live));
        pod.chain(workload)
            .chain(objects.map(|(source, live)| (Subject::Source(source.clone()), live.sighting.version.as_str())))
    }
}
