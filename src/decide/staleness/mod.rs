//! Which relevant keys differ from those that each container got.
//!
//! The unit is the consumer: one container that gets one source in one way. `consumer` lists them, and [`compare`]
//! finds the keys that differ for each. Three rules refine that:
//!
//! - A container may have read its config while the sidecar was not looking. All that the source then tells is when it
//!   was last edited. Anything ambiguous counts as a change.
//! - A key whose variable or file comes from somewhere else is left out.
//! - Some keys count although no rule lists them: those that a setting refers to, and those that a program generates.
//!
//! For what a container gets through a copy, the copy shows what it got, and no time matters.

mod consumer;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use self::consumer::{Consumer, States, VolumeFiles};
pub use self::consumer::{PodView, SourceView};
use super::baseline::{
    Pinned,
    starts::{ReadTime, Span},
    timeline::TimelineGap,
};
use crate::{
    model::{
        clock::{MAX_SKEW, Time},
        digest::Digest,
        snapshot::{Entry, Snapshot},
        source::Source,
    },
    policy::{
        action::Action,
        keys::Keys,
        uses::{Frozen, Use},
    },
};

/// How the containers of one pod stand with one source.
#[derive(Debug, Default)]
pub struct Staleness<'a> {
    pub differences: Vec<Difference<'a>>,
    /// Containers that a reload would not bring up to date yet, since the kubelet has not refreshed their files.
    pub lagging: BTreeSet<&'a str>,
    /// The kubelet gave the pod files that were already outdated, and still serves them.
    pub undelivered: bool,
    /// When the source was edited, if a container may lack that edit and reroll did not serve the workload then.
    pub unserved_edit: Option<Time>,
}

impl Staleness<'_> {
    /// Drops the differences in `keys`, except where the pod spec hands the key to a container that keeps it.
    pub fn spare_keys_read_live(&mut self, keys: &Keys) {
        self.differences.retain(|found| found.frozen.is_some() || !found.key.is_some_and(|key| keys.matches(key)));
    }
}

/// One key of which one container has another value than the live one.
#[derive(Clone, Copy, Debug)]
pub struct Difference<'a> {
    pub container: &'a str,
    /// `None` if the container may have missed a change, and it is not known to which key.
    pub key: Option<&'a str>,
    /// Set if no reload can deliver it.
    pub frozen: Option<Frozen>,
}

/// How one consumer stands with one key.
#[derive(Default)]
struct KeyState {
    has_changed: bool,
    frozen: Option<Frozen>,
    /// Its file does not hold the live value.
    file_lags: bool,
    /// The source held the live value already when the container got an older file.
    is_undelivered: bool,
}

pub fn compare<'a>(pod: PodView<'a>, source: SourceView<'a>) -> Staleness<'a> {
    let consumers = pod.consumers(source);
    let mut keys: BTreeSet<&str> = source.timeline.keys().collect();
    keys.extend(consumers.iter().flat_map(keys_in_files));
    keys.retain(|key| source.watched.is_relevant(key, source.marks));

    let pinned = pod.baseline.pinned.get(source.source);
    let differences = pinned.map(|pinned| differences_from_a_copy(pod, source, pinned)).unwrap_or_default();
    let mut staleness = Staleness { differences, ..Staleness::default() };
    for consumer in &consumers {
        let (container, pinned) = (consumer.container, pinned.filter(|_| consumer.by.is_some()));
        let is_inferred = |key: &&str| pinned.is_none_or(|pinned| pinned.followed.contains(*key));
        if pinned.is_some() && !keys.iter().any(is_inferred) {
            continue;
        }
        for key in keys.iter().copied().filter(is_inferred).filter(|key| pod.takes(consumer, source, key)) {
            let state = compare_key(pod, source, consumer, key);
            let is_current = !state.has_changed && !state.file_lags;
            let is_hidden = || consumer.by.is_some_and(|by| is_overridden(pod, by, consumer.read, key));
            if is_current || is_hidden() || is_taken_over(pod, consumer, key) {
                continue;
            }
            if state.has_changed {
                staleness.differences.push(Difference { container, key: Some(key), frozen: state.frozen });
            }
            if state.file_lags && consumer.frozen.is_none() {
                staleness.lagging.insert(container);
            }
            staleness.undelivered |= state.is_undelivered;
        }
        let doubts = [
            (missed_change(pod, source, consumer), consumer.frozen),
            (missed_referred_change(pod, source, consumer), None),
        ];
        for (gap, frozen) in doubts {
            match gap {
                Some(gap) if gap.is_unserved => staleness.unserved_edit = gap.edited,
                Some(_) => staleness.differences.push(Difference { container, key: None, frozen }),
                None => {}
            }
        }
        for key in stale_unlisted_keys(pod, source, consumer) {
            staleness.differences.push(Difference { container, key: Some(key), frozen: None });
        }
    }
    staleness
}

/// A container that has yet to start counts too, since it will get nothing else.
fn differences_from_a_copy<'a>(pod: PodView<'a>, source: SourceView<'a>, pinned: &'a Pinned) -> Vec<Difference<'a>> {
    let uses = pod.policy.uses_of(source.source).filter(|by| *pod.actions.of(&by.container) != Action::Nothing);
    let Some(got) = &pinned.keys else {
        return uses.map(|by| Difference { container: &by.container, key: None, frozen: by.frozen() }).collect();
    };
    let live = source.timeline.latest();
    let mut changed: BTreeSet<&str> = got.keys().chain(live.into_iter().flat_map(Snapshot::keys)).collect();
    changed.retain(|key| {
        let is_same = Entry::same(got.get(key), live.and_then(|it| it.get(key)), source.watched.yaml.matches(key));
        !is_same && source.watched.is_relevant(key, source.marks)
    });
    let (mut differences, read) = (Vec::new(), Span::instant(pod.pod.created()).into());
    for by in uses {
        let taken = changed.iter().filter(|key| by.covers(key) && !is_overridden(pod, by, read, key));
        differences.extend(taken.map(|key| Difference {
            container: &by.container,
            key: Some(key),
            frozen: by.frozen(),
        }));
    }
    differences
}

fn compare_key(pod: PodView<'_>, source: SourceView<'_>, consumer: &Consumer<'_>, key: &str) -> KeyState {
    let live = source.timeline.latest().and_then(|keys| keys.get(key));
    let as_yaml = source.watched.yaml.matches(key);
    let differs = |state: Option<&Snapshot>, name| !Entry::same(state.and_then(|keys| keys.get(name)), live, as_yaml);
    let picked_up = states_picked_up(source, consumer, key);
    let source_has_changed = picked_up.as_ref().unwrap_or(&consumer.states).iter().any(|state| differs(*state, key));

    let Some((files, file)) = file_of(pod, consumer, key) else {
        // Without a file to go by, nobody can tell when a reload would find the new value in a volume.
        let frozen = consumer.frozen.or(consumer.by.map(|_| Frozen::Unseen));
        return KeyState { has_changed: source_has_changed, frozen, ..KeyState::default() };
    };
    let has_changed = match &files.when_read {
        Some(states) => states.iter().any(|state| differs(*state, file)),
        None => source_has_changed,
    };
    let file_lags = differs(files.now, file);
    let is_undelivered = has_changed && file_lags && !source_has_changed;
    KeyState { has_changed, frozen: consumer.frozen, file_lags, is_undelivered }
}

/// What the source held when the program last read the key by itself, if that was after the consumer's start.
fn states_picked_up<'a>(source: SourceView<'a>, consumer: &Consumer<'_>, key: &str) -> Option<States<'a>> {
    let (keys, read) = source.last_picked_up?;
    let is_later = read.span.from >= consumer.read.span.to;
    (consumer.by.is_none() && is_later && keys.matches(key)).then(|| source.timeline.fitting(read, |_| true))
}

/// The file that shows what the consumer got for the key, if there is one.
fn file_of<'c, 'a>(
    pod: PodView<'_>,
    consumer: &'c Consumer<'a>,
    key: &'c str,
) -> Option<(&'c VolumeFiles<'a>, &'c str)> {
    let (by, files) = (consumer.by?, consumer.files.as_ref()?);
    let file = by.file(key)?;
    (!is_contested(pod, by, key, file)).then_some((files, file))
}

/// Keys that only the files show, since the source had lost them before the sidecar first read it.
fn keys_in_files<'a>(consumer: &Consumer<'a>) -> Vec<&'a str> {
    let (Some(by), Some(files)) = (consumer.by, &consumer.files) else { return Vec::new() };
    match &by.keys {
        Some(keys) => keys.keys().map(String::as_str).collect(),
        // In a projection, a file may be another source's.
        None if by.mounted().is_some_and(|mounted| mounted.shared) => Vec::new(),
        None => files.when_read.iter().flatten().flatten().flat_map(|state| state.keys()).collect(),
    }
}

/// A first reading up to this long after a container's start comes from a sidecar that simply started second.
const SHORT_GAP: Duration = Duration::from_secs(15);

/// The gap in which the consumer may have missed a change.
fn missed_change<'a>(pod: PodView<'_>, source: SourceView<'a>, consumer: &Consumer<'_>) -> Option<&'a TimelineGap> {
    if consumer.is_exact || consumer.files.as_ref().is_some_and(|files| files.is_sure) {
        return None;
    }
    doubtful_gap(pod, source, consumer).filter(|_| takes_relevant_keys(pod, source, consumer))
}

/// A gap in which the source may have been edited, unseen, after the consumer read it. One that asks for a restart wins.
fn doubtful_gap<'a>(pod: PodView<'_>, source: SourceView<'a>, consumer: &Consumer<'_>) -> Option<&'a TimelineGap> {
    let gaps = source.timeline.gaps_in(consumer.read.span);
    gaps.filter(|gap| casts_doubt(gap, pod, source, consumer)).min_by_key(|gap| gap.is_unserved)
}

/// Also counts keys that the source lacks now, since one may have been removed unseen.
fn takes_relevant_keys(pod: PodView<'_>, source: SourceView<'_>, consumer: &Consumer<'_>) -> bool {
    match consumer.by.and_then(|by| by.keys.as_ref()) {
        Some(keys) => keys.keys().any(|key| source.watched.is_relevant(key, source.marks)),
        None => source.watched.patterns(source.marks).any(|pattern| pod.takes(consumer, source, &pattern)),
    }
}

fn casts_doubt(gap: &TimelineGap, pod: PodView<'_>, source: SourceView<'_>, consumer: &Consumer<'_>) -> bool {
    let read_by = consumer.read.span.to;
    if gap.forgotten {
        return true;
    }
    if source.source.is_path() {
        return gap.edited.is_some_and(|written| written >= read_by);
    }
    let was_edited = was_edited_since_the_read(gap, pod, consumer);
    if !gap.is_first() {
        return was_edited;
    }

    // Before the sidecar's first look, the checksum on the pod is further evidence.
    let inherited = pod.baseline.inherited.filter(|inherited| gap.span.to <= inherited.compared);
    let checksum_matches = inherited.and_then(|inherited| inherited.matches);
    let first_look_was_late_by = gap.span.to.since(read_by);
    if pod.was_held_through(gap, consumer.container, consumer.read) {
        false
    } else if first_look_was_late_by <= SHORT_GAP {
        was_edited && checksum_matches != Some(true)
    } else {
        was_edited || checksum_matches == Some(false)
    }
}

fn was_edited_since_the_read(gap: &TimelineGap, pod: PodView<'_>, consumer: &Consumer<'_>) -> bool {
    let Some(edited) = gap.edited else { return false };
    // Both of these times are by the API server's clock, so they compare exactly.
    if edited <= pod.pod.created() {
        return false;
    }
    // A container does not start without a source that it needs, so it got the one that was created for it.
    let needs_the_source = consumer.by.is_some_and(|by| !by.optional);
    if gap.created && needs_the_source && edited < consumer.read.span.to {
        return false;
    }
    edited + TimelineGap::ROUNDING + MAX_SKEW > consumer.read.span.from
}

/// Whether the file may come from another source of the same projected volume.
fn is_contested(pod: PodView<'_>, by: &Use, key: &str, file: &str) -> bool {
    let Some(mounted) = by.mounted() else { return false };
    // The last source that has the file wins. So an earlier one matters only while this one lacks the key.
    let has_the_key = live_entry(pod, &by.source, key).is_some();
    let mut rivals = rivals(pod, by).filter(|(_, comes_later)| *comes_later || !has_the_key).map(|(other, _)| other);
    // The keys of a source that is not watched are unknown. Only content that this source never had gives them away.
    let has_foreign_content = || {
        let content = pod.baseline.volumes.get(&mounted.volume).and_then(|volume| volume.latest()?.get(file));
        match (content, pod.baseline.sources.get(&by.source)) {
            (Some(content), Some(own)) => !own.ever_held(key, content),
            _ => false,
        }
    };
    rivals.any(|other| match (&other.keys, pod.baseline.sources.get(&other.source)) {
        (Some(files), _) => files.values().any(|theirs| theirs == file),
        (None, Some(theirs)) => theirs.latest().is_some_and(|keys| keys.get(file).is_some()),
        (None, None) => has_foreign_content(),
    })
}

/// The uses of other sources in the same projected volume, each with whether it comes later than `by`.
fn rivals<'a>(pod: PodView<'a>, by: &'a Use) -> impl Iterator<Item = (&'a Use, bool)> {
    let uses = &pod.policy.uses;
    let own_place = uses.iter().position(|found| std::ptr::eq(found, by));
    let is_rival = move |other: &Use| {
        by.mounted().is_some() && Arc::ptr_eq(&other.definitions, &by.definitions) && other.source != by.source
    };
    let others = uses.iter().enumerate().filter(move |(_, other)| is_rival(other));
    others.map(move |(place, other)| (other, Some(place) > own_place))
}

/// Whether the key is gone, and its file now holds a watched key of another source. That key's comparison covers it.
fn is_taken_over(pod: PodView<'_>, consumer: &Consumer<'_>, key: &str) -> bool {
    let Some(by) = consumer.by.filter(|_| consumer.files.is_some()) else { return false };
    let provides_the_file = |other: &Use| {
        let marks = pod.baseline.marks.get(&other.source).copied().unwrap_or_default();
        let is_watched = pod.policy.sources.get(&other.source).is_some_and(|watched| watched.is_relevant(key, marks));
        is_watched && other.file(key) == by.file(key) && live_entry(pod, &other.source, key).is_some()
    };
    live_entry(pod, &by.source, key).is_none() && rivals(pod, by).any(|(other, _)| provides_the_file(other))
}

fn live_entry(pod: PodView<'_>, source: &Source, key: &str) -> Option<Entry> {
    pod.baseline.sources.get(source)?.latest()?.get(key)
}

/// Whether something later in the container's spec hid the key when the container read it, and still does.
fn is_overridden(pod: PodView<'_>, by: &Use, read: ReadTime, key: &str) -> bool {
    let surely_has = |source: &Source, key: &str| {
        let timeline = pod.baseline.sources.get(source).filter(|_| pod.policy.sources.contains_key(source));
        let Some(timeline) = timeline else { return false };
        let pinned = pod.baseline.pinned.get(source).map(|pinned| vec![pinned.keys.as_ref()]);
        let then = pinned.unwrap_or_else(|| timeline.fitting(read, |_| true));
        let mut then_and_now = then.into_iter().chain([timeline.latest()]);
        then_and_now.all(|state| state.and_then(|keys| keys.get(key)).is_some_and(|entry| !entry.is_unknown()))
    };
    by.definitions.hide(&by.source, key, &surely_has)
}

/// The keys for which a program that reads the API needs a new start.
fn stale_unlisted_keys<'a>(pod: PodView<'a>, source: SourceView<'a>, consumer: &Consumer<'a>) -> Vec<&'a str> {
    let Some(reader) = ApiReader::of(pod, source, consumer) else { return Vec::new() };
    let keys = reader.changed_referred_keys().into_iter().chain(reader.lost_keys()).chain(reader.late_keys());
    keys.filter(|key| !source.watched.ignores(key)).collect()
}

/// The gap in which such a program may have missed a change to a key that a setting refers to.
fn missed_referred_change<'a>(
    pod: PodView<'a>,
    source: SourceView<'a>,
    consumer: &Consumer<'a>,
) -> Option<&'a TimelineGap> {
    let reader = ApiReader::of(pod, source, consumer)?;
    let SourceView { timeline, watched, .. } = source;
    timeline.latest()?;
    let gaps = watched.referred.keys().filter_map(|key| match reader.counted_later(*key) {
        Some(since) => timeline.gaps_in(Span::instant(since)).find(|gap| gap.edited > Some(since)),
        None => doubtful_gap(pod, source, consumer),
    });
    gaps.min_by_key(|gap| gap.is_unserved)
}

/// One container that reads one source through the API.
#[derive(Clone, Copy)]
struct ApiReader<'c, 'a> {
    pod: PodView<'a>,
    source: SourceView<'a>,
    consumer: &'c Consumer<'a>,
}

impl<'c, 'a> ApiReader<'c, 'a> {
    fn of(pod: PodView<'a>, source: SourceView<'a>, consumer: &'c Consumer<'a>) -> Option<Self> {
        (consumer.by.is_none() && !consumer.takes_others_keys).then_some(Self { pod, source, consumer })
    }

    /// Set if the key began to count only after the container's start.
    fn counted_later(self, key: Digest) -> Option<Time> {
        let baseline = self.pod.baseline;
        let since = baseline.unlisted.counted_since(&baseline.salt, self.source.source, key);
        (since >= self.consumer.read.span.to).then_some(since)
    }

    /// The states of the source that the container is taken to have got the key from.
    fn states(self, key: &str) -> States<'a> {
        match self.counted_later(Digest::of(key)) {
            Some(since) => self.source.timeline.fitting(Span::instant(since).into(), |_| true),
            None => self.consumer.states.clone(),
        }
    }

    /// The loss of a whole Secret is no change. A new start would take the text of the reference for the value.
    fn changed_referred_keys(self) -> Vec<&'a str> {
        let SourceView { timeline, watched, .. } = self.source;
        let Some(live) = timeline.latest() else { return Vec::new() };
        let referred: BTreeSet<&str> = timeline.keys().filter(|key| watched.is_referred_to(key)).collect();
        let has_changed = |key: &&str| {
            let mut got = self.states(key).into_iter().map(|state| state.and_then(|keys| keys.get(key)));
            got.any(|entry| !Entry::same(entry, live.get(key), false))
        };
        referred.into_iter().filter(has_changed).collect()
    }

    /// Generated keys that went after the start. If a start does not bring one back, another would not either.
    fn lost_keys(self) -> impl Iterator<Item = &'a str> {
        let (baseline, started) = (self.pod.baseline, self.consumer.read.span.from);
        let generated = self.source.watched.generated.iter();
        let lost = generated.filter(move |key| baseline.unlisted.lacking_since(&baseline.salt, key) > Some(started));
        lost.map(|generated| generated.key.as_str())
    }

    /// Awaited keys that came after the start. That matters only if the source has something else to be read.
    fn late_keys(self) -> Vec<&'a str> {
        let SourceView { timeline, watched, marks, .. } = self.source;
        let Some(live) = timeline.latest() else { return Vec::new() };
        let came_late = |key: &&str| {
            let was_lacking = self.states(key).iter().any(|state| state.and_then(|keys| keys.get(key)).is_none());
            was_lacking && live.get(key).is_some() && live.keys().any(|other| watched.is_relevant(other, marks))
        };
        watched.awaited.iter().map(String::as_str).filter(came_late).collect()
    }
}
