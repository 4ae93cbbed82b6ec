//! One source: its history, and its live state as each workload wants it read.

use std::collections::BTreeSet;

use super::{kept::Shard, terms::WorkloadKey};
use crate::{
    decide::{
        baseline::{
            history::{Change, SourceHistory},
            timeline::Sighting,
        },
        input::{ObservedSource, WantedObject},
    },
    model::{clock::Time, snapshot::Snapshot},
    policy::audience::Audience,
};

/// One version of a source, as the API server gave it.
pub struct Arrived<'a> {
    /// The resource version at which this was its state.
    pub as_of: u64,
    /// False for an answer to a request, before which changes may have gone unseen.
    pub is_watched: bool,
    /// `None` if it does not exist.
    pub content: Option<SourceContent<'a>>,
}

pub struct SourceContent<'a> {
    pub audience: Audience,
    pub keys: usize,
    /// Gives `None` if the object is malformed.
    pub digest: &'a dyn Fn(&WantedObject) -> Option<ObservedSource>,
}

/// One way to read the source. Most sources have only one.
pub struct View {
    pub wanted: WantedObject,
    pub readers: BTreeSet<WorkloadKey>,
    pub live: Option<ObservedSource>,
}

#[derive(Default)]
pub struct CachedSource {
    pub shard: Shard,
    pub history: SourceHistory,
    pub views: Vec<View>,
    /// `None` until it has been read, and again after its watch has lost track.
    pub audience: Option<Audience>,
    /// Why it cannot be read.
    pub refusal: Option<Box<str>>,
    /// Why the gate could not check its live version.
    pub check_failure: Option<Box<str>>,
    pub as_of: u64,
    /// Whether the history has every change up to `as_of`.
    pub is_followed: bool,
    /// Counts the changes that a reconciler must hear of.
    pub edition: u64,
    pub unused_since: Option<Time>,
}

impl CachedSource {
    pub fn readers(&self) -> impl Iterator<Item = &WorkloadKey> {
        self.views.iter().flat_map(|view| &view.readers)
    }

    /// How many keys it holds in memory.
    pub fn weight(&self) -> usize {
        self.history.keys() * self.views.iter().filter(|view| view.live.is_some()).count()
    }

    pub fn refuse(&mut self, cause: &str) {
        self.lose_track();
        self.refusal = Some(cause.into());
    }

    pub fn lose_track(&mut self) {
        (self.audience, self.as_of, self.is_followed) = (None, 0, false);
        self.edition += 1;
    }

    /// Digests `arrived` for each view that someone may see. `namespace` is the source's own.
    pub fn read(&mut self, namespace: &str, arrived: &Arrived<'_>) {
        let audience = arrived.content.as_ref().map(|content| content.audience.clone()).unwrap_or_default();
        let may_see = |reader: &WorkloadKey| *reader.namespace == *namespace || audience.includes(&reader.namespace);
        let mut is_malformed = false;
        for view in &mut self.views {
            let before = view.live.take();
            if !view.readers.is_empty() && !view.readers.iter().any(may_see) {
                continue;
            }
            view.live = match &arrived.content {
                Some(content) => (content.digest)(&view.wanted),
                None => Some(absent(before, arrived.as_of)),
            };
            is_malformed |= view.live.is_none();
        }
        (self.audience, self.as_of, self.refusal, self.check_failure) = (Some(audience), arrived.as_of, None, None);
        self.edition += 1;
        if is_malformed {
            self.refuse("the API server's reply cannot be decoded");
        }
    }

    /// Adds what was just read to the history.
    pub fn record(&mut self, is_watched: bool, salt: &str, now: Time) -> Change {
        let sightings = || self.views.iter().filter_map(|view| Some(&view.live.as_ref()?.sighting));
        let Some(first) = sightings().next().filter(|_| self.refusal.is_none()) else {
            self.is_followed = false;
            return Change::Nothing;
        };
        let keys = sightings().filter_map(|sighting| sighting.keys.clone()).reduce(|a, b| with_both_meanings(&a, &b));
        let blind_since = (!is_watched || !self.is_followed).then_some(Time::EPOCH);
        let sighting = Sighting { keys: keys.map(|keys| keys.keyed(salt)), blind_since, ..first.clone() };
        self.is_followed = true;
        self.history.record(sighting, now)
    }
}

/// It keeps the marks, which decide whether the deletion counts.
fn absent(before: Option<ObservedSource>, as_of: u64) -> ObservedSource {
    let ObservedSource { uid, marks, .. } = before.unwrap_or_default();
    let sighting = Sighting { version: as_of.to_string(), ..Sighting::default() };
    ObservedSource { sighting, uid, marks, findings: Some(Vec::new()), ..ObservedSource::default() }
}

/// The two have the same bytes, and may have had different keys read as YAML.
fn with_both_meanings(a: &Snapshot, b: &Snapshot) -> Snapshot {
    a.iter().zip(b.iter()).map(|(ours, theirs)| if ours.1.meaning.is_some() { ours } else { theirs }).collect()
}
