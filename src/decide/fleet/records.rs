//! What must outlive a workload's reconciler and the controller itself, and which of it has been stored.
//!
//! The records are stored in 256 shards. A field that is added to their format needs a default, so that the records of
//! earlier releases still open.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{WorkloadKey, cached_pod::PodEvidence, pins::PinRecord, work_queue::CountedRollout};
use crate::{
    decide::{
        baseline::{
            PickUp, Unlisted,
            history::{ServedSince, SourceHistory},
        },
        evictor::EvictionRound,
        in_force::WrittenSettings,
        memory::{Memory, Pending},
        pod_state::PodState,
        preflight::InheritedErrors,
        rollouts::Tried,
    },
    model::{clock::Time, digest::Digest, meta::Annotations, source::Source},
};

/// How far the controller's watches are taken to be behind the cluster at most.
pub const WATCH_LAG: Duration = Duration::from_secs(15);

/// The part of a pod's memory that neither the history of the sources nor the cluster shows. It is mostly empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RevisionRecord {
    tried: Option<Tried>,
    /// So that a new leader starts no wait again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pending: Option<Box<Pending>>,
    /// Only while the settings have errors.
    good_settings: Option<WrittenSettings>,
    /// The checksum of a rollout that could be taken back, and since when the pods no longer need it.
    outdated_by: Option<(String, Option<Time>)>,
    unlisted: Unlisted,
    pick_up: PickUp,
    /// The errors that the pods run with, and when the newest of those pods was created.
    inherited_errors: Option<(InheritedErrors, Time)>,
}

impl RevisionRecord {
    /// `newest` is when the last of the pods that `pod` stands for was created.
    pub(super) fn of(pod: &PodState, newest: Time) -> Self {
        let Memory { tried, pending, good_settings, outdated_by, baseline, inherited_errors, .. } = &pod.memory;
        let has_errors = pod.in_force().is_some_and(|in_force| !in_force.errors.is_empty());
        Self {
            tried: tried.clone(),
            pending: pending.clone().map(Box::new),
            good_settings: good_settings.as_ref().filter(|_| has_errors).cloned(),
            outdated_by: outdated_by.clone().map(|checksum| (checksum, baseline.caught_up)),
            unlisted: baseline.unlisted.clone(),
            pick_up: baseline.pick_up,
            inherited_errors: (*inherited_errors != InheritedErrors::default())
                .then(|| (inherited_errors.clone(), newest)),
        }
    }

    pub(super) fn put_in(self, memory: &mut Memory) {
        if let Some((errors, _)) = self.inherited_errors.filter(|(_, newest)| memory.born <= *newest) {
            memory.inherited_errors = errors;
        }
        memory.pending = self.pending.map(|pending| *pending);
        memory.last_rollout = self.tried.as_ref().map(|tried| tried.at);
        (memory.tried, memory.good_settings) = (self.tried, self.good_settings);
        (memory.baseline.unlisted, memory.baseline.pick_up) = (self.unlisted, self.pick_up);
        if let Some((checksum, caught_up)) = self.outdated_by {
            (memory.outdated_by, memory.baseline.caught_up) = (Some(checksum), caught_up);
        }
    }
}

/// All that is kept of one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadRecord {
    /// For the pods of each template.
    pub(super) by_revision: BTreeMap<Box<str>, Box<RevisionRecord>>,
    pub(super) evictions: Option<Box<EvictionRound>>,
    /// Each source that it watches, with the time from which an edit of that source must reach its pods.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) served: Vec<(Source, ServedSince)>,
    /// By UID, for each pod whose status does not show which state of a source it got.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) pods: BTreeMap<Box<str>, PodEvidence>,
    /// Only under a cap on rollouts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rollout: Option<Box<CountedRollout>>,
    /// Set while it has secret stores: the time from which a rotation must reach its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stores_since: Option<Time>,
    /// For a CronJob: reroll's annotations, as its last Job got them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_job: Option<Box<Annotations>>,
    /// For a CronJob that may get Jobs: the time from which an edit gets one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) jobs_since: Option<Time>,
    /// Set while some of its sources are pinned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pins: Option<Box<PinRecord>>,
}

impl WorkloadRecord {
    pub(super) fn has_work_under_way(&self) -> bool {
        self.evictions.is_some() || self.by_revision.values().any(|revision| revision.pending.is_some())
    }

    pub(super) fn served_since(&self, source: &Source) -> Option<ServedSince> {
        self.served.iter().find(|(its, _)| its == source).map(|(_, since)| *since)
    }
}

/// It holds names, times and keyed digests, and never a value.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Record {
    Source { name: Source, history: SourceHistory },
    // The names of these fields are part of the stored format.
    Workload { id: WorkloadKey, kept: WorkloadRecord },
}

impl Record {
    pub fn shard(&self) -> Shard {
        match self {
            Self::Source { name, .. } => Shard::of_a_source(name),
            Self::Workload { id, .. } => Shard::of_a_workload(id),
        }
    }

    /// For a record of format 1.
    #[must_use]
    pub fn migrated(mut self) -> Self {
        if let Self::Source { history, .. } = &mut self {
            history.migrate();
        }
        self
    }
}

/// A set of records that are stored together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard(u8);

impl Shard {
    pub(super) fn of_a_source(source: &Source) -> Self {
        Self(Digest::of(source.to_string()).as_ref()[0])
    }

    pub(super) fn of_a_workload(key: &WorkloadKey) -> Self {
        Self(Digest::of(&*key.uid).as_ref()[0])
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:03}", self.0)
    }
}

/// The keys of the records in each shard, so that a write of one need not look at the others.
pub(super) type Members<K> = BTreeMap<Shard, BTreeSet<K>>;

/// The stored form of one shard.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardContent {
    pub shard: Shard,
    /// The shard was lost, and not all of its workloads had been found again when this was written.
    pub is_partial: bool,
    pub records: Vec<Record>,
}

/// What a leader leaves on its Lease. From it the next one can tell a lost record from a workload that was not served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Every workload that was served by then has a stored record.
    pub until: Time,
    /// Those that have been stored. None is ever deleted.
    pub shards: BTreeSet<Shard>,
    /// A digest of the options that say what is served.
    pub scope: Option<Digest>,
}

impl Checkpoint {
    /// Reads the note of the previous leader, for one with that `scope`. Format 1 has no shards and no scope.
    ///
    /// Under another scope, a workload with no record may never have been served, however long ago that leader stopped.
    /// It is served from when this replica `started`, although that may then have had to wait for the Lease.
    pub fn inherit(note: &str, scope: Digest, started: Time) -> Self {
        let mut checkpoint: Self = serde_json::from_str(note).unwrap_or_default();
        if checkpoint.scope != Some(scope) {
            checkpoint.until = started + WATCH_LAG;
        }
        checkpoint
    }
}

/// Which shards differ from what is stored. A shard leaves that list only once a write of its latest content has
/// succeeded, so a write may fail, hang or be dropped at any point.
pub struct Shards {
    /// The previous leader's.
    inherited: Time,
    /// When every workload was last known to have been reconciled. `None` until this leader has got that far.
    caught_up: Option<Time>,
    stored: BTreeSet<Shard>,
    lost: BTreeSet<Shard>,
    unsaved: BTreeMap<Shard, Unsaved>,
    changes: u64,
}

struct Unsaved {
    since: Time,
    /// The number of its latest change.
    change: u64,
    /// Without it, the next leader would repeat a rollout or lose count of one.
    is_urgent: bool,
    is_failing: bool,
}

impl Shards {
    /// Each shard counts as lost until it is loaded.
    pub(super) fn new(Checkpoint { until, shards, .. }: Checkpoint) -> Self {
        let (stored, lost) = (shards.clone(), shards);
        Self { inherited: until, caught_up: None, stored, lost, unsaved: BTreeMap::new(), changes: 0 }
    }

    pub(super) fn note_loaded(&mut self, shard: Shard, is_partial: bool) {
        self.stored.insert(shard);
        if is_partial {
            self.lost.insert(shard);
        } else {
            self.lost.remove(&shard);
        }
    }

    /// Those that the previous leader had stored, and that have yet to be rebuilt from the cluster.
    pub fn lost(&self) -> &BTreeSet<Shard> {
        &self.lost
    }

    /// The earliest time at which a workload with no record may have begun to be served.
    pub(super) fn unrecorded_since(&self, shard: Shard) -> Time {
        if self.lost.contains(&shard) { Time::EPOCH } else { self.inherited - WATCH_LAG }
    }

    pub(super) fn has_caught_up(&self) -> bool {
        self.caught_up.is_some()
    }

    pub(super) fn note_caught_up(&mut self, now: Time) {
        for shard in std::mem::take(&mut self.lost) {
            self.note_change(shard, false);
        }
        self.caught_up = Some(now);
    }

    pub fn note_change(&mut self, shard: Shard, is_urgent: bool) {
        self.changes += 1;
        let since = self.caught_up.unwrap_or(self.inherited);
        let unsaved = self.unsaved.entry(shard).or_insert(Unsaved { since, change: 0, is_urgent, is_failing: false });
        (unsaved.change, unsaved.is_urgent) = (self.changes, unsaved.is_urgent || is_urgent);
    }

    pub fn unsaved(&self) -> impl ExactSizeIterator<Item = Shard> {
        self.unsaved.keys().copied()
    }

    /// The number of its latest change, if that has not been stored.
    pub fn unsaved_change(&self, shard: Shard) -> Option<u64> {
        self.unsaved.get(&shard).map(|unsaved| unsaved.change)
    }

    pub(super) fn is_urgent(&self, shard: Shard) -> bool {
        self.unsaved.get(&shard).is_some_and(|unsaved| unsaved.is_urgent)
    }

    /// Whether a write has failed for one of the shards. They are worked out only if any write has.
    pub(super) fn is_any_failing(&self, shards: impl FnOnce() -> BTreeSet<Shard>) -> bool {
        let mut failing = self.unsaved.iter().filter(|(_, unsaved)| unsaved.is_failing).peekable();
        let shards = failing.peek().map(|_| shards()).unwrap_or_default();
        failing.any(|(shard, _)| shards.contains(shard))
    }

    /// `change` is the latest that the stored content has.
    pub fn note_stored(&mut self, shard: Shard, change: u64) {
        self.stored.insert(shard);
        match self.unsaved.get_mut(&shard) {
            Some(unsaved) if unsaved.change > change => unsaved.is_failing = false,
            _ => drop(self.unsaved.remove(&shard)),
        }
    }

    /// Returns whether that is news.
    pub(super) fn note_failure(&mut self, shard: Shard) -> bool {
        self.unsaved.get_mut(&shard).is_some_and(|unsaved| !std::mem::replace(&mut unsaved.is_failing, true))
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let unsaved = self.unsaved.values().map(|unsaved| unsaved.since);
        let until = unsaved.fold(self.caught_up.unwrap_or(self.inherited), Time::min);
        Checkpoint { until, shards: self.stored.clone(), scope: None }
    }
}
