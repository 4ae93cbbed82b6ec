//! The baseline: what each source and volume held over time, and when each container read it.
//!
//! | Part | Question |
//! |---|---|
//! | `timeline` | Which states did one source or volume have, and when was nobody looking? |
//! | `starts` | When did each container get its config? |
//! | `history` | How does the controller keep one timeline for all the pods that get a source? |
//!
//! The [`Baseline`] adds what no timeline shows: the reloads, since when a key has counted, when a generated key was
//! lost, and until when the running program took in some keys by itself.

pub mod history;
pub mod starts;
pub mod timeline;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use self::{
    starts::{ReadTime, Span, Start, Starts},
    timeline::{Sighting, Timeline, TimelineReading},
};
use crate::{
    model::{
        clock::{MAX_SKEW, Time},
        digest::{Digest, Hasher},
        snapshot::{Entry, Snapshot},
        source::Source,
    },
    policy::{MAX_SOURCES, Policy, peers::Marks, profile::GeneratedKey},
};

/// How many bytes the history of all sources may take, apart from their latest states.
const SOURCE_HISTORY_BYTES: usize = 4 << 20;
const VOLUME_HISTORY_BYTES: usize = 2 << 20;
/// How much of each may be states that no known start needs. They serve a start that the pod's status has yet to show.
const SPARE_HISTORY_BYTES: usize = 512 << 10;

/// All that it takes to tell what each container of one pod got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// Keys every stored digest, so that none is a plain hash of a value.
    pub salt: String,
    pub sources: BTreeMap<Source, Timeline>,
    /// Reloader's marks on each source, as last seen.
    #[serde(default)]
    pub marks: BTreeMap<Source, Marks>,
    /// The files that the kubelet put in each volume.
    pub volumes: BTreeMap<String, Timeline>,
    #[serde(default = "Starts::migrating")]
    pub starts: Starts,
    /// By container.
    #[serde(default)]
    reloads: BTreeMap<String, Reloads>,
    /// 0.1.0 kept these two for the whole pod. They stand for each container that is not in `reloads`.
    reloaded: Option<Span>,
    half_reloaded: Option<Span>,
    pub inherited: Option<Inherited>,
    /// When the pod last went from stale to up to date.
    #[serde(default)]
    pub caught_up: Option<Time>,
    /// Until then, the hook of a native sidecar held the containers after it.
    #[serde(default)]
    pub hook_ended: Option<Time>,
    #[serde(default, skip_serializing_if = "Unlisted::is_empty")]
    pub unlisted: Unlisted,
    #[serde(default, skip_serializing_if = "PickUp::is_never")]
    pub pick_up: PickUp,
    /// For the sources that the pod's spec takes from a copy. The controller reads these anew, so they are not stored.
    #[serde(skip)]
    pub pinned: BTreeMap<Source, Pinned>,
}

/// What a pod gets of one source through a copy. That is a fact, whenever its containers start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pinned {
    /// Keyed as the source's timeline is. `None` if the copy is no longer the one that the pod was given.
    pub keys: Option<Snapshot>,
    /// These have changed in the copy, so a container may have got an earlier value. The timeline shows that.
    pub followed: BTreeSet<String>,
}

/// The reloads in place of one container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reloads {
    /// The last one that succeeded.
    pub succeeded: Option<Span>,
    /// Those since then that failed, but may have reached the program.
    pub failed: Option<Span>,
}

/// How the checksum on the pod compared with the first complete reading.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inherited {
    pub compared: Time,
    /// `None` if the pod had no checksum.
    pub matches: Option<bool>,
}

impl Baseline {
    pub fn new(salt: String) -> Self {
        Self { salt, ..Self::default() }
    }

    /// Whether a copy keeps the key's live value from the pod.
    pub fn is_pinned_against(&self, source: &Source, key: &str) -> bool {
        let live = self.sources.get(source).and_then(Timeline::latest).and_then(|keys| keys.get(key));
        let got = |pinned: &Pinned| pinned.keys.as_ref().and_then(|keys| keys.get(key));
        self.pinned.get(source).is_some_and(|pinned| !Entry::same(got(pinned), live, false))
    }

    /// When the latest reload in place succeeded, of any container.
    pub fn last_reload(&self) -> Option<Time> {
        self.reloads.values().filter_map(|reloads| reloads.succeeded).chain(self.reloaded).map(|span| span.to).max()
    }

    pub fn record_source(&mut self, source: &Source, sighting: &Sighting, marks: Marks, now: Time) {
        let (sighting, mut needed) = (self.salted(sighting), self.needed());
        if !source.is_path() {
            needed.extend(self.unlisted.times().into_iter().map(|time| ReadTime::from(Span::instant(time))));
        }
        let timeline = self.sources.entry(source.clone()).or_default();
        // A path's history has only the files that were watched. Those that wider globs add are no change if they are old.
        let is_old = |written| !needed.is_empty() && needed.iter().all(|read| written < read.span.from);
        if source.is_path()
            && sighting.blind_since.is_some()
            && sighting.edited.is_some_and(is_old)
            && let Some(keys) = &sighting.keys
        {
            timeline.adopt_new_keys(keys);
        }
        timeline.record(sighting, if source.is_path() { Duration::ZERO } else { MAX_SKEW }, now);
        timeline.prune(&needed);
        shrink(&mut self.sources, SOURCE_HISTORY_BYTES, &needed);
        self.note_marks(source, marks);
    }

    /// Takes a timeline that was recorded elsewhere, under the same salt.
    pub fn adopt_source(&mut self, source: &Source, timeline: Timeline, marks: Marks) {
        self.sources.insert(source.clone(), timeline);
        self.note_marks(source, marks);
    }

    /// The times other than the containers' starts at which the state of a source must stay known.
    pub fn moments(&self) -> Vec<ReadTime> {
        let unlisted = self.unlisted.times().into_iter().map(|time| Span::instant(time).into());
        unlisted.chain(self.last_up_to_date()).chain(self.pick_up.last_read()).collect()
    }

    fn note_marks(&mut self, source: &Source, marks: Marks) {
        if marks == Marks::default() {
            self.marks.remove(source);
        } else {
            self.marks.insert(source.clone(), marks);
        }
    }

    /// Call it after each reading of a source. What a source's first reading brings in has counted all along.
    pub fn note_unlisted_keys(&mut self, policy: &Policy, is_first_reading: bool, now: Time) {
        self.unlisted.note_counted(&self.salt, policy, if is_first_reading { Time::EPOCH } else { now });
        self.unlisted.note_lacking(&self.salt, policy, &self.sources, now);
    }

    pub fn record_volume(&mut self, volume: &str, sighting: &Sighting, now: Time) {
        let (sighting, needed) = (self.salted(sighting), self.needed());
        let timeline = self.volumes.entry(volume.to_owned()).or_default();
        timeline.record(sighting, Duration::ZERO, now);
        timeline.prune(&needed);
        shrink(&mut self.volumes, VOLUME_HISTORY_BYTES, &needed);
    }

    /// The history of a source that is not read now is kept in case it comes back, but only within bounds.
    pub fn forget_idle_sources(&mut self, is_watched: impl Fn(&Source) -> bool, is_read: impl Fn(&Source) -> bool) {
        let idle_weight = |sources: &BTreeMap<Source, Timeline>| -> usize {
            let idle = sources.iter().filter(|(source, _)| !is_read(source));
            idle.filter_map(|(_, timeline)| timeline.latest()).map(Snapshot::weight).sum()
        };
        if self.sources.len() > 2 * MAX_SOURCES || idle_weight(&self.sources) > SOURCE_HISTORY_BYTES {
            self.sources.retain(|source, _| is_watched(source));
        }
        if idle_weight(&self.sources) > SOURCE_HISTORY_BYTES {
            self.sources.retain(|source, _| is_read(source));
        }
        self.marks.retain(|source, _| self.sources.contains_key(source));
    }

    /// The reloads that count for this run of the container.
    pub fn reloads_since(&self, container: &str, start: Start) -> Reloads {
        let all = self.reloads_of(container);
        Reloads {
            succeeded: all.succeeded.filter(|span| start.started <= span.from),
            failed: all.failed.filter(|span| start.started <= span.to),
        }
    }

    fn reloads_of(&self, container: &str) -> Reloads {
        let of_the_whole_pod = Reloads { succeeded: self.reloaded, failed: self.half_reloaded };
        self.reloads.get(container).copied().unwrap_or(of_the_whole_pod)
    }

    pub fn note_reload(&mut self, container: &str, span: Span) {
        self.reloads.insert(container.to_owned(), Reloads { succeeded: Some(span), failed: None });
    }

    /// A program that refuses a config may have loaded some of it all the same.
    pub fn note_failed_reload(&mut self, container: &str, span: Span) {
        let mut reloads = self.reloads_of(container);
        reloads.failed.get_or_insert(span).to = span.to;
        self.reloads.insert(container.to_owned(), reloads);
    }

    pub fn last_up_to_date(&self) -> Option<ReadTime> {
        self.caught_up.map(|time| Span::instant(time).into())
    }

    /// The end of the latest time in which a container read its config.
    pub fn last_read(&self) -> Option<Time> {
        self.needed().iter().map(|read| read.span.to).max()
    }

    fn salted(&self, sighting: &Sighting) -> Sighting {
        let keys = sighting.keys.as_ref().map(|keys| keys.keyed(&self.salt));
        Sighting { keys, version: sighting.version.clone(), ..*sighting }
    }

    /// The times at which running containers read their config. The history must keep those apart.
    fn needed(&self) -> Vec<ReadTime> {
        let mut needed = Vec::from_iter(self.last_up_to_date());
        needed.extend(self.pick_up.last_read());
        for (container, start) in self.starts.iter() {
            needed.extend([start.by_the_kubelet(), start.by_the_program(), start.second().into()]);
            let Reloads { succeeded, failed } = self.reloads_since(container, start);
            needed.extend([succeeded, failed].into_iter().flatten().map(ReadTime::from));
        }
        needed
    }
}

/// Forgets past readings until they take at most `limit` bytes, and those that no container needs much less.
fn shrink<K>(timelines: &mut BTreeMap<K, Timeline>, limit: usize, needed: &[ReadTime]) {
    forget_beyond(timelines, SPARE_HISTORY_BYTES, &|reading| !needed.iter().any(|read| reading.fits(*read)));
    forget_beyond(timelines, limit, &|_| true);
}

/// Of the past readings that `may_go`, the largest timeline loses its oldest until they fit in `limit` bytes.
fn forget_beyond<K>(timelines: &mut BTreeMap<K, Timeline>, limit: usize, may_go: &dyn Fn(&TimelineReading) -> bool) {
    while timelines.values().map(|timeline| timeline.past_weight(may_go)).sum::<usize>() > limit {
        let largest = timelines.values_mut().max_by_key(|timeline| timeline.past_weight(may_go));
        if !largest.is_some_and(|timeline| timeline.forget_a_past_reading(may_go)) {
            break;
        }
    }
}

/// Beyond this many, the keys that no longer count are forgotten.
const MAX_REMEMBERED: usize = 1024;

/// About the keys that count although no rule of the policy lists them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unlisted {
    /// When each referred or awaited key began to count. Earlier edits are no change, or an upgrade of the sidecar
    /// and every new reference would look like one. A key stays here when its reference goes, in case it comes back.
    counted_since: BTreeMap<Digest, Time>,
    /// For each generated key, since when a start would write it. `None` while it would not.
    lacking_since: BTreeMap<Digest, Option<Time>>,
}

impl Unlisted {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `key` is the digest of the key's name.
    pub fn counted_since(&self, salt: &str, source: &Source, key: Digest) -> Time {
        self.counted_since.get(&unlisted_id(salt, source, key)).copied().unwrap_or(Time::EPOCH)
    }

    /// [`Time::EPOCH`] if it was lacking at the first look already.
    pub fn lacking_since(&self, salt: &str, generated: &GeneratedKey) -> Option<Time> {
        *self.lacking_since.get(&unlisted_id(salt, &generated.source, Digest::of(&generated.key)))?
    }

    /// The times at which the state of a source must stay known.
    pub fn times(&self) -> BTreeSet<Time> {
        self.counted_since.values().copied().filter(|time| *time > Time::EPOCH).collect()
    }

    /// Notes that the policy's keys count from `since`, unless they did before.
    fn note_counted(&mut self, salt: &str, policy: &Policy, since: Time) {
        let mut current = BTreeSet::new();
        for (source, watched) in &policy.sources {
            let keys = watched.referred.keys().copied().chain(watched.awaited.iter().map(Digest::of));
            current.extend(keys.map(|key| unlisted_id(salt, source, key)));
        }
        for id in &current {
            self.counted_since.entry(*id).or_insert(since);
        }
        if self.counted_since.len() > MAX_REMEMBERED {
            self.counted_since.retain(|id, _| current.contains(id));
        }
    }

    /// Notes which generated keys the `sources` lack now.
    fn note_lacking(&mut self, salt: &str, policy: &Policy, sources: &BTreeMap<Source, Timeline>, now: Time) {
        for generated in policy.generated_keys().filter(|generated| sources.contains_key(&generated.source)) {
            let id = unlisted_id(salt, &generated.source, Digest::of(&generated.key));
            let since = self.lacking_since.get(&id).map_or(Time::EPOCH, |before| before.unwrap_or(now));
            self.lacking_since.insert(id, a_start_would_write(generated, sources, salt).then_some(since));
        }
    }
}

/// It is stored, and a name that was taken for a reference can be a password. So it is keyed.
fn unlisted_id(salt: &str, source: &Source, key: Digest) -> Digest {
    Hasher::default().add(source.to_string()).add(key).finish().keyed(salt)
}

fn a_start_would_write(generated: &GeneratedKey, sources: &BTreeMap<Source, Timeline>, salt: &str) -> bool {
    let entry = |source: &Source, key: &str| sources.get(source)?.latest()?.get(key);
    let is = |entry: Entry, value: &str| entry.bytes == Digest::of(value).keyed(salt);
    let is_lacking = entry(&generated.source, &generated.key).is_none_or(|entry| generated.or_empty && is(entry, ""));
    let is_excused = generated.unless.iter().any(|condition| {
        let is_listed = |entry| condition.values.is_empty() || condition.values.iter().any(|value| is(entry, value));
        entry(&condition.source, &condition.key).is_some_and(is_listed)
    });
    is_lacking && !is_excused
}

/// The program may have missed an edit that came this soon before it stopped taking them in.
const LAST_MOMENT: Duration = Duration::from_secs(1);

/// Until when the running program took in some keys by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum PickUp {
    #[default]
    Never,
    Ongoing,
    Until(Time),
}

impl PickUp {
    fn is_never(&self) -> bool {
        *self == Self::Never
    }

    /// Notes that the program does not take them in now. If it did before, then that ended at `time`.
    pub fn end(&mut self, time: Time) {
        if *self == Self::Ongoing {
            *self = Self::Until(time);
        }
    }

    /// When the program last took them in, if it has stopped.
    pub fn last_read(self) -> Option<ReadTime> {
        let Self::Until(end) = self else { return None };
        Some(Span { from: end - LAST_MOMENT, ..Span::instant(end) }.into())
    }
}
