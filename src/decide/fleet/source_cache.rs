//! The sources that workloads watch: the history of each, and its live state as each workload wants it read.
//!
//! Here each source has its namespace in its name.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    WorkloadKey,
    records::{Members, Record, Shard},
};
use crate::{
    decide::{
        baseline::{
            history::{Change, SourceHistory},
            timeline::Sighting,
        },
        input::{ObservedSource, WantedObject},
    },
    model::{clock::Time, pin, snapshot::Snapshot, source::Source},
    policy::audience::{ALLOW_NAMESPACES, Audience},
};

/// The history of a source that nobody watches is kept for this long, as for a workload that is being recreated.
const GRACE: Duration = Duration::from_hours(1);
/// For the sources of one namespace together.
const MAX_KEYS: usize = 50_000;
/// A source up to this size always fits, so that large ones can never crowd out an ordinary one.
const ALWAYS_FITS: usize = 64;
/// How many ways to read one source the workloads of one namespace may ask for. Each costs a digest of every edit.
const MAX_VIEWS: usize = 16;

#[derive(Default)]
pub struct SourceCache {
    pub(super) entries: BTreeMap<Arc<Source>, Box<CachedSource>>,
    members: Members<Arc<Source>>,
    unread: Unread,
    /// How often it has lost track. An answer from before that could be older than what the watch had shown.
    pub losses: u64,
    /// Most views share it.
    usual_way: Arc<WantedObject>,
}

/// Those that must be asked for, by namespace.
#[derive(Default)]
struct Unread(BTreeMap<String, BTreeSet<Source>>);

impl Unread {
    fn insert(&mut self, source: Source) {
        self.0.entry(source.namespace.clone().unwrap_or_default()).or_default().insert(source);
    }
}

/// What one workload may know of a source.
pub(super) enum Lookup<'a> {
    Unread,
    Refused(String),
    Live(&'a ObservedSource, &'a CachedSource),
}

/// The source that a workload means by `source`.
pub(super) fn resolve(source: &Source, reader: &WorkloadKey) -> Source {
    source.clone().in_namespace(source.namespace.as_deref().unwrap_or(&reader.namespace))
}

/// Each source has a key of its own, or a ConfigMap would be a way to test guesses at a Secret.
pub(super) fn salt_for(source: &Source, salt: &str) -> String {
    format!("{salt} {source}")
}

/// A copy is cached as a source is, but it has no history: it is itself the record of what pods got.
pub(super) fn is_a_copy(source: &Source) -> bool {
    pin::original_name(&source.name).is_some()
}

impl SourceCache {
    pub fn is_wanted(&self, source: &Source) -> bool {
        self.entries.get(source).is_some_and(|entry| !entry.views.is_empty())
    }

    pub fn has_a_history(&self, source: &Source) -> bool {
        self.entries.get(source).is_some_and(|entry| entry.history != SourceHistory::default())
    }

    /// If the gate has yet to lint its live version: its name in a stock install, and that version.
    pub fn unchecked(&self, source: &Source) -> Option<(&Source, &str)> {
        self.entries.get(source)?.views.iter().find_map(|view| {
            let live = view.live.as_ref().filter(|live| live.findings.is_none())?;
            Some((view.wanted.lint.as_ref()?, live.sighting.version.as_str()))
        })
    }

    /// All of one kind in one namespace, in the order of their names.
    pub(super) fn next_unread(&mut self, except_in: Option<&str>) -> Vec<Source> {
        let mut namespaces = self.unread.0.iter_mut().filter(|(namespace, _)| Some(namespace.as_str()) != except_in);
        let Some((namespace, sources)) = namespaces.next() else { return Vec::new() };
        let kind = sources.first().map(|first| first.kind);
        let next = sources.extract_if(.., |source| Some(source.kind) == kind).collect();
        if let Some(namespace) = sources.is_empty().then(|| namespace.clone()) {
            self.unread.0.remove(&namespace);
        }
        next
    }

    pub fn read_again(&mut self, source: Source) {
        if self.is_wanted(&source) {
            self.unread.insert(source);
        }
    }

    /// Has the sources that `concerns` picks read again, since their watch may have missed changes. Returns their readers.
    pub(super) fn lose_track(&mut self, concerns: impl Fn(&Source) -> bool) -> Vec<WorkloadKey> {
        self.losses += 1;
        let mut readers = Vec::new();
        for (source, entry) in self.entries.iter_mut().filter(|(source, it)| concerns(source) && !it.views.is_empty()) {
            entry.lose_track();
            entry.refusal = None;
            self.unread.insert(Source::clone(source));
            readers.extend(entry.readers().cloned());
        }
        readers
    }

    pub(super) fn restore(&mut self, source: Source, mut history: SourceHistory, now: Time) {
        history.shrink_to_fit();
        self.insert(source, CachedSource { history, unused_since: Some(now), ..CachedSource::default() });
    }

    fn insert(&mut self, source: Source, entry: CachedSource) {
        let source = Arc::new(source);
        self.members.entry(Shard::of_a_source(&source)).or_default().insert(Arc::clone(&source));
        self.entries.insert(source, Box::new(entry));
    }

    pub(super) fn records_in(&self, shard: Shard) -> impl Iterator<Item = Record> {
        let sources = self.members.get(&shard).into_iter().flatten().filter(|source| !is_a_copy(source));
        sources.filter_map(|source| {
            Some(Record::Source { name: Source::clone(source), history: self.entries.get(source)?.history.clone() })
        })
    }

    pub(super) fn subscribe(&mut self, reader: &WorkloadKey, named: &Source, wanted: &WantedObject) {
        let source = resolve(named, reader);
        if !self.entries.contains_key(&source) {
            self.insert(source.clone(), CachedSource::default());
        }
        let Some(entry) = self.entries.get_mut(&source) else { return };
        entry.unused_since = None;
        entry.views.retain(|view| !view.readers.is_empty() || *view.wanted == *wanted);
        let is_a_neighbours = |view: &&View| view.readers.iter().any(|other| other.namespace == reader.namespace);
        let has_room = entry.views.iter().filter(is_a_neighbours).count() < MAX_VIEWS;
        match entry.views.iter_mut().find(|view| *view.wanted == *wanted) {
            Some(view) => {
                let Err(place) = view.readers.binary_search(reader) else { return };
                view.readers.insert(place, reader.clone());
                if view.live.is_none() {
                    self.unread.insert(source);
                }
            }
            None if has_room => {
                entry.views.reserve_exact(1);
                let wanted =
                    if *self.usual_way == *wanted { Arc::clone(&self.usual_way) } else { Arc::new(wanted.clone()) };
                entry.views.push(View { wanted, readers: vec![reader.clone()], live: None });
                self.unread.insert(source);
            }
            None => {}
        }
    }

    pub(super) fn unsubscribe(&mut self, reader: &WorkloadKey, named: &Source, now: Time) {
        let Some(entry) = self.entries.get_mut(&resolve(named, reader)) else { return };
        for view in &mut entry.views {
            if let Ok(place) = view.readers.binary_search(reader) {
                view.readers.remove(place);
            }
        }
        if entry.readers().next().is_none() {
            entry.unused_since = Some(now);
        }
    }

    pub(super) fn look_up(&self, reader: &WorkloadKey, named: &Source, wanted: &WantedObject) -> Lookup<'_> {
        let Some(entry) = self.entries.get(&resolve(named, reader)) else { return Lookup::Unread };
        if entry.audience.is_none() && entry.refusal.is_none() {
            return Lookup::Unread;
        }
        // One answer for every cause, so that it does not even show whether the source exists.
        if named.namespace.is_some() && !entry.audience.as_ref().is_some_and(|it| it.includes(&reader.namespace)) {
            return Lookup::Refused(format!(
                "it must exist in a namespace that the controller serves, and name {} in its annotation {ALLOW_NAMESPACES}",
                reader.namespace
            ));
        }
        match (&entry.refusal, entry.views.iter().find(|view| *view.wanted == *wanted)) {
            (Some(cause), _) => Lookup::Refused(cause.to_string()),
            (None, Some(view)) => view.live.as_ref().map_or(Lookup::Unread, |live| Lookup::Live(live, entry)),
            (None, None) => Lookup::Refused(format!(
                "other workloads read it in {MAX_VIEWS} ways already, which is the limit. Give it the same reroll/yaml \
                 and reroll/validate as one of them"
            )),
        }
    }

    /// `None` if that version is no news.
    pub(super) fn observe(&mut self, source: &Source, arrived: &Arrived<'_>, salt: &str, now: Time) -> Option<Change> {
        let keys = arrived.content.as_ref().map_or(0, |content| content.keys);
        let fits = keys <= ALWAYS_FITS || is_a_copy(source) || self.has_room_for(source, keys);
        let entry = self.entries.get_mut(source).filter(|entry| !entry.views.is_empty())?;
        if arrived.as_of < entry.as_of || (arrived.is_watched && arrived.as_of == entry.as_of) {
            return None;
        }
        if !fits {
            entry.refuse(&format!(
                "with its {keys} keys, the watched sources of its namespace would have more than {MAX_KEYS} keys, which \
                 is the controller's limit. Changes to it are not delivered until it fits. Remove keys, or watch fewer \
                 sources"
            ));
            return Some(Change::Nothing);
        }
        entry.read(source.namespace.as_deref().unwrap_or_default(), arrived);
        Some(if is_a_copy(source) {
            Change::Nothing
        } else {
            entry.record(arrived.is_watched, &salt_for(source, salt), now)
        })
    }

    fn has_room_for(&self, source: &Source, keys: usize) -> bool {
        let neighbours =
            self.entries.iter().filter(|(other, _)| other.namespace == source.namespace && ***other != *source);
        let taken: usize = neighbours.map(|(_, entry)| entry.weight()).filter(|keys| *keys > ALWAYS_FITS).sum();
        taken + keys * self.entries.get(source).map_or(1, |entry| entry.views.len()) <= MAX_KEYS
    }

    /// Has each refused or unchecked source tried again. Drops those that have long been unused, and returns their shards.
    pub(super) fn tidy(&mut self, now: Time) -> Vec<Shard> {
        let is_failing = |entry: &CachedSource| entry.refusal.is_some() || entry.check_failure.is_some();
        let failing = self.entries.iter().filter(|(_, entry)| is_failing(entry) && entry.unused_since.is_none());
        failing.for_each(|(source, _)| self.unread.insert(Source::clone(source)));
        let unused =
            self.entries.extract_if(.., |_, entry| entry.unused_since.is_some_and(|since| now >= since + GRACE));
        let forget = |(source, _): (Arc<Source>, _)| {
            let shard = Shard::of_a_source(&source);
            self.members.entry(shard).or_default().remove(&source);
            shard
        };
        unused.map(forget).collect()
    }
}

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
    pub wanted: Arc<WantedObject>,
    /// In order. A set would take ten times the room for the usual single one.
    pub readers: Vec<WorkloadKey>,
    pub live: Option<ObservedSource>,
}

/// One source: its history, and its live state as each workload wants it read.
#[derive(Default)]
pub struct CachedSource {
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
    unused_since: Option<Time>,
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
        let is_out_of_scope = self.views.iter().flat_map(|view| &view.live).any(|live| live.marks.is_out_of_scope);
        let unserved = is_out_of_scope.then(|| sighting.clone());
        let change = self.history.record(sighting, now);
        // If the history kept this edit, the label that brings the source into the scope would restart the pods.
        if let Some(sighting) = unserved.filter(|_| change != Change::Nothing) {
            self.history = SourceHistory::out_of_scope(sighting, now);
        }
        change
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        decide::baseline::{
            history::{Birth, Exposure, ServedSince},
            starts::Span,
        },
        policy::keys::Keys,
    };

    /// Gives a source one version a minute, each with a value and whether it is in scope. Returns, for a pod that started
    /// on the first, whether it is stale, and whether it is unknown.
    fn after(versions: &[(&str, bool)]) -> (bool, bool) {
        let (yaml, validated, referring) = (Keys::default(), Keys::default(), Keys::default());
        let wanted = WantedObject { yaml, validated, referring, label: None, lint: None };
        let views = vec![View { wanted: wanted.into(), readers: Vec::new(), live: None }];
        let (mut source, start) = (CachedSource { views, ..CachedSource::default() }, Time::EPOCH + GRACE);
        for (version, (value, is_in_scope)) in (1..).zip(versions) {
            let now = start + Duration::from_mins(version);
            let keys = Some(Snapshot::of(&[("a", value)]));
            let sighting = Sighting { keys, version: version.to_string(), edited: Some(now), ..Sighting::default() };
            let mut live = ObservedSource { sighting, ..ObservedSource::default() };
            live.marks.is_out_of_scope = !is_in_scope;
            source.views[0].live = Some(live);
            source.record(true, "salt", now);
        }
        let stored: SourceHistory = serde_json::from_value(serde_json::json!(source.history)).unwrap();
        let birth = Birth { second: start + Duration::from_secs(90), ..Birth::default() };
        let timeline = stored.since(&Exposure { birth, ..Exposure::default() }, ServedSince::default());
        let started = Span::instant(birth.second);
        assert!(timeline.gaps_in(started).all(|gap| gap.is_unserved), "any other gap would restart the pod");
        let is_stale = timeline.fitting(started.into(), |_| true) != [timeline.latest()];
        (is_stale, timeline.gaps_in(started).next().is_some())
    }

    #[test]
    fn a_label_that_comes_or_goes_is_no_change() {
        assert_eq!(after(&[("1", false), ("1", true), ("1", false), ("1", true)]), (false, false));
    }

    #[test]
    fn an_edit_out_of_scope_leaves_the_pod_unknown_once_the_label_is_there() {
        assert_eq!(after(&[("1", true), ("1", false), ("2", false), ("2", true)]), (false, true));
    }

    #[test]
    fn an_edit_that_comes_with_the_label_is_a_change() {
        assert_eq!(after(&[("1", false), ("2", true)]), (true, false));
    }
}
