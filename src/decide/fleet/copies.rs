//! Keeps the copies of one workload as they should be. The webhook makes those of a new revision, and the leader does
//! the rest:
//!
//! - It copies the sources of a revision whose pods have the live config and no copy.
//! - It brings the keys that restart nothing into each copy.
//! - It restores a copy from its source, where they held the same.
//! - It notes on a copy what the webhook must know.
//!
//! Nothing here deletes. Each copy is owned by its revision, and goes with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    cached_pod::CachedPod,
    pins::{CopyState, PinRecord, Pins},
    pod_sets::PodSet,
};
use crate::{
    decide::{
        Step,
        admission::{live_content, sealed},
        assessment::Assessment,
        input::ObservedSource,
        notices,
        output::{Alarm, Command, Failure},
        rule::PodStanding,
    },
    model::{
        clock::Time,
        notice::Notice,
        pin::{self, CopyNote},
        snapshot::{Entry, Snapshot},
        source::Source,
    },
    policy::Policy,
    workload::{OriginName, PodRevision},
};

const RETRY: Duration = Duration::from_secs(30);
/// After the controller's start, the API server takes a moment to find its webhook.
const WEBHOOK_START: Duration = Duration::from_secs(15);
/// For how long a restoration is news.
const RECENT: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq)]
pub struct CopyWrite {
    pub copy: Source,
    pub target: CopyTarget,
    /// The keys to take from the source. `None` for all of its content.
    pub keys: Option<BTreeSet<String>>,
    /// The id of the source's content. With any other, the write is outdated.
    pub source_id: String,
    /// It has yet to be sealed. A new copy gets its marks from its revision.
    pub note: CopyNote,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CopyTarget {
    /// A new copy, owned by this revision.
    New(OriginName),
    /// The copy at this resource version.
    Version(String),
}

/// The latest try for each copy that has yet to show as written.
#[derive(Default)]
pub struct CopyWrites(BTreeMap<Source, CopyTry>);

struct CopyTry {
    target: CopyTarget,
    source_id: String,
    /// `None` while it is under way.
    retry: Option<Time>,
    failure: Option<Notice>,
}

impl CopyWrites {
    /// Those of the `wanted` writes that are due now.
    pub fn due(&mut self, mut wanted: Vec<CopyWrite>, alarm: &mut Alarm) -> Vec<CopyWrite> {
        self.0.retain(|copy, tried| tried.retry.is_none() || wanted.iter().any(|write| write.copy == *copy));
        wanted.retain(|CopyWrite { copy, target, source_id, .. }| {
            let is_due = self.0.get(copy).is_none_or(|tried| {
                let is_the_same = tried.target == *target && tried.source_id == *source_id;
                tried.retry.is_some_and(|retry| !is_the_same || alarm.is_due(retry))
            });
            if is_due {
                let failure = self.0.remove(copy).and_then(|tried| tried.failure);
                let (target, source_id) = (target.clone(), source_id.clone());
                self.0.insert(copy.clone(), CopyTry { target, source_id, retry: None, failure });
            }
            is_due
        });
        wanted
    }

    pub fn finish(&mut self, copy: &Source, outcome: Result<(), Failure>, now: Time) {
        let Some((tried, source)) = self.0.get_mut(copy).zip(pin::original_of(copy)) else { return };
        let exists = matches!(tried.target, CopyTarget::Version(_));
        tried.retry = Some(now + RETRY);
        tried.failure = match outcome {
            Ok(()) | Err(Failure::Outdated | Failure::Unanswered(..)) => None,
            Err(failure) => Some(notices::pins::unwritable(&source, copy, exists, &failure.to_string())),
        };
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.0.values().filter_map(|tried| tried.failure.as_ref())
    }
}

/// One of a set of like pods, with what the step found of them.
#[derive(Clone, Copy)]
struct Assessed<'a> {
    pod: &'a CachedPod,
    policy: &'a Policy,
    assessment: &'a Assessment,
}

/// What one look at the copies gives.
#[derive(Default)]
pub struct Upkeep {
    pub writes: Vec<CopyWrite>,
    pub notices: Vec<Notice>,
}

struct Keeper<'a> {
    pins: Pins<'a>,
    /// The pods of the current template.
    current: Vec<Assessed<'a>>,
    /// Its copies.
    current_copies: BTreeMap<Source, &'a Source>,
    is_taken_back: bool,
    now: Time,
}

/// Also brings the `record` up to date with what the `step` has found.
pub fn upkeep(
    pins: Pins<'_>,
    pod_sets: &[PodSet],
    step: &Step,
    mut record: Option<&mut PinRecord>,
    now: Time,
) -> Upkeep {
    let by_name: BTreeMap<_, _> = pins.of.view.pods.iter().map(|pod| (&pod.name, pod)).collect();
    let assessed = pod_sets.iter().zip(&step.pods).filter_map(|(pod_set, outcome)| {
        let (pod, policy) = (*by_name.get(&pod_set.pod)?, &pod_set.state.in_force()?.policy);
        Some(Assessed { pod, policy, assessment: outcome.assessment.as_ref()? })
    });
    let all: Vec<_> = assessed.collect();
    let current = all.iter().copied().filter(|it| it.assessment.standing == PodStanding::Current).collect();
    let mut keeper = Keeper { pins, current, current_copies: BTreeMap::new(), is_taken_back: false, now };
    let mut upkeep = Upkeep::default();
    if let Some(record) = &mut record {
        record.is_rolling_back |=
            step.orders.iter().any(|order| matches!(&order.command, Command::Revert(it) if it.failure.is_some()));
        upkeep.notices.extend(keeper.follow_the_revision(record));
        upkeep.notices.extend(keeper.missed_webhook(record, pod_sets));
    }

    let mut unused = keeper.current_copies.clone();
    for (it, copy) in all.iter().flat_map(|it| it.pod.shape.pins.keys().map(move |copy| (it, copy))) {
        unused.remove(copy);
        keeper.keep_a_used_copy(copy, *it, &mut upkeep);
    }
    for (copy, source) in unused {
        keeper.keep_an_unused_copy(&copy, source, &mut upkeep);
    }
    // Wrong settings could make a key that is held look like one that restarts nothing.
    upkeep.writes.retain(|_| pins.of.is_valid && !pins.of.view.settings.scope.is_a_dry_run);
    upkeep
}

impl<'a> Keeper<'a> {
    /// Finds the copies of the current revision, and notes whether they have the live config.
    fn follow_the_revision(&mut self, record: &mut PinRecord) -> Option<Notice> {
        let pins = self.pins;
        record.revision = self.current.first().map(|it| it.pod.shape.revision.clone()).or(record.revision.take());
        let copy_of = |source: &'a Source| Some((pins.of.copy_of(source, record.revision.as_ref()?), source));
        self.current_copies = pins.of.sources.iter().filter_map(copy_of).collect();

        let holds_back = |(copy, source): (&Source, &&Source)| {
            let (_, content) = sealed(copy, pins.read(copy)?, pins.sealer())?;
            Some(pins.holds_back(source, content))
        };
        let is_stale = self.current.iter().any(|it| !it.assessment.work.is_empty());
        let mut was_kept_out = false;
        match (self.current_copies.iter().filter_map(holds_back).max(), pins.config()) {
            (Some(true), _) => record.is_kept_out = record.taken_back.is_some(),
            (Some(false), Some(config)) if !is_stale => was_kept_out = record.note_delivery(config),
            _ => {}
        }
        self.is_taken_back = record.taken_back.is_some();
        was_kept_out.then(|| notices::pins::taken_back_config_goes_out(pins.of.workload.spec.template.digest))
    }

    fn missed_webhook(&self, record: &PinRecord, pod_sets: &[PodSet]) -> Option<Notice> {
        let has_missed =
            |pod: &&CachedPod| !pod.shape.has_passed_the_webhook && pod.created > record.since + WEBHOOK_START;
        let pod = self.pins.of.pods().filter(has_missed).max_by_key(|pod| pod.created)?;
        let kubectl = pod_sets.first()?.state.names().kubectl;
        Some(notices::pins::missed_the_webhook(&pod.name, &pod.shape.revision, &kubectl))
    }

    fn keep_a_used_copy(&self, copy: &Source, Assessed { pod, policy, .. }: Assessed<'_>, upkeep: &mut Upkeep) {
        let Some(pair) = CopyAndSource::read(self.pins, copy) else { return };
        let Some(state) = self.pins.state_of(copy, pod) else { return };
        let write = match state {
            CopyState::Intact(note, content) => {
                let restored = note.restored.filter(|time| self.now < *time + RECENT);
                upkeep.notices.extend(restored.map(|time| notices::pins::restored(&pair.source, copy, time)));
                self.update(&pair, note, content, policy, false)
            }
            CopyState::Unchecked(note, content) => {
                let is_live = pair.live.sighting.keys.is_some() && !self.pins.holds_back(&pair.source, content);
                let note = || pair.with_all_followed(note, content);
                (is_live && self.pins.is_its_own(copy, pod)).then(|| pair.write(pair.version(), None, note()))
            }
            CopyState::Restorable => {
                let note = pair.held.note.as_deref().cloned().unwrap_or_else(|| pair.new_note());
                self.target(&pair, pod).map(|it| pair.write(it, None, CopyNote { restored: Some(self.now), ..note }))
            }
            CopyState::Lost => {
                upkeep.notices.push(notices::pins::lost(&pair.source, copy));
                // Without a copy, a container of these pods could not start again.
                let is_gone = pair.held.sighting.keys.is_none() && self.pins.is_its_own(copy, pod);
                self.fill(&pair, pod).filter(|_| is_gone)
            }
        };
        if upkeep.writes.iter().all(|other| other.copy != *copy) {
            upkeep.writes.extend(write);
        }
    }

    /// For a copy of the current revision that no pod has: they came before pinning, or past the webhook.
    fn keep_an_unused_copy(&self, copy: &Source, source: &Source, upkeep: &mut Upkeep) {
        let Some(pair) = CopyAndSource::read(self.pins, copy) else { return };
        let has_it_live = |it: &Assessed<'_>| {
            !it.assessment.work.changes.contains_key(source) && !it.assessment.work.unconfirmed.contains(source)
        };
        let sibling = self.current.first().filter(|_| self.current.iter().all(has_it_live));
        let fill = || self.fill(&pair, sibling?.pod);
        upkeep.writes.extend(match sealed(copy, pair.held, self.pins.sealer()) {
            Some((note, content)) => {
                let has_moved_on = self.pins.holds_back(source, content)
                    && self.current.iter().all(|it| it.pod.health.is_ready && !it.pod.health.has_crashed);
                let is_at_zero = self.pins.of.view.pods.is_empty() && self.pins.of.workload.replicas() == 0;
                let is_idle = is_at_zero || (note.is_idle && self.current.is_empty());
                let filled = has_moved_on.then(fill).flatten();
                filled.or_else(|| self.update(&pair, note, content, &self.pins.of.policy, is_idle))
            }
            None if pair.held.sighting.keys.is_some() && pair.held.note.is_none() => {
                return upkeep.notices.push(notices::pins::name_taken(source, copy));
            }
            None => fill(),
        });
    }

    /// Gives the copy the live content. `pod` is of its revision.
    fn fill(&self, pair: &CopyAndSource<'_>, pod: &CachedPod) -> Option<CopyWrite> {
        live_content(&pair.source, pair.live, &self.pins.of.policy).filter(|_| !self.is_taken_back)?;
        let marks = pair.held.note.as_ref().map(|note| note.marks.clone()).unwrap_or_default();
        Some(pair.write(self.target(pair, pod)?, None, CopyNote { marks, ..pair.new_note() }))
    }

    fn target(&self, pair: &CopyAndSource<'_>, pod: &CachedPod) -> Option<CopyTarget> {
        if pair.held.sighting.keys.is_some() {
            return Some(pair.version());
        }
        Some(CopyTarget::New(PodRevision::of(&pod.pod(&self.pins.of.view.key.namespace).metadata)?.origin))
    }

    /// `None` if the copy's keys and its note are as they should be.
    fn update(
        &self,
        pair: &CopyAndSource<'_>,
        note: &CopyNote,
        content: &Snapshot,
        policy: &Policy,
        is_idle: bool,
    ) -> Option<CopyWrite> {
        let CopyAndSource { source, live, .. } = pair;
        let mut keys = pair.changed_keys(content);
        keys.retain(|key| policy.uses_of(source).any(|by| by.covers(key)) && !policy.freezes(source, key, live.marks));
        // The webhook reads the refusal when the next revision is current already.
        let may_refuse = self.current_copies.contains_key(pair.copy) || note.refuses.is_some();
        let refuses = self.is_taken_back && may_refuse && self.pins.holds_back(source, content);
        let (followed, refuses) = (&note.followed | &keys, refuses.then(|| pair.source_id.clone()));
        let wanted = CopyNote { followed, refuses, is_idle, ..note.clone() };
        (!keys.is_empty() || wanted != *note).then(|| pair.write(pair.version(), Some(keys), wanted))
    }
}

struct CopyAndSource<'a> {
    copy: &'a Source,
    held: &'a ObservedSource,
    source: Source,
    live: &'a ObservedSource,
    source_id: String,
}

impl<'a> CopyAndSource<'a> {
    fn read(pins: Pins<'a>, copy: &'a Source) -> Option<Self> {
        let source = pin::original_of(copy)?;
        let (held, live) = (pins.read(copy)?, pins.read(&source)?);
        let source_id = pins.sealer().id(&source, &live.sighting.keys.clone().unwrap_or_default());
        Some(Self { copy, held, source, live, source_id })
    }

    /// None while the source is gone: its pods keep what they have.
    fn changed_keys(&self, content: &Snapshot) -> BTreeSet<String> {
        let Some(live) = &self.live.sighting.keys else { return BTreeSet::new() };
        let has_changed = |key: &&str| !Entry::same(content.get(key), live.get(key), false);
        content.keys().chain(live.keys()).filter(has_changed).map(str::to_owned).collect()
    }

    fn with_all_followed(&self, note: &CopyNote, content: &Snapshot) -> CopyNote {
        CopyNote { followed: &note.followed | &self.changed_keys(content), ..note.clone() }
    }

    fn new_note(&self) -> CopyNote {
        CopyNote { id: self.source_id.clone(), ..CopyNote::default() }
    }

    fn version(&self) -> CopyTarget {
        CopyTarget::Version(self.held.sighting.version.clone())
    }

    fn write(&self, target: CopyTarget, keys: Option<BTreeSet<String>>, note: CopyNote) -> CopyWrite {
        CopyWrite { copy: self.copy.clone(), target, keys, source_id: self.source_id.clone(), note }
    }
}
