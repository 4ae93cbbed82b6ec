//! Compares what each consumer of a source got with what the source holds now.

use std::collections::BTreeSet;

use super::{
    consumer::{Consumer, PodView, SourceView, States, VolumeFiles},
    doubt,
    hidden::{is_contested, is_overridden, is_taken_over},
    unlisted,
};
use crate::{
    model::{
        clock::Time,
        snapshot::{Entry, Snapshot},
    },
    policy::{keys::Keys, uses::Frozen},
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

    let mut staleness = Staleness::default();
    for consumer in &consumers {
        let container = consumer.container;
        for key in keys.iter().copied().filter(|key| pod.takes(consumer, source, key)) {
            let state = compare_key(pod, source, consumer, key);
            let is_current = !state.has_changed && !state.file_lags;
            if is_current || is_overridden(pod, consumer, key) || is_taken_over(pod, consumer, key) {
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
            (doubt::missed_change(pod, source, consumer), consumer.frozen),
            (unlisted::missed_change(pod, source, consumer), None),
        ];
        for (gap, frozen) in doubts {
            match gap {
                Some(gap) if gap.is_unserved => staleness.unserved_edit = gap.edited,
                Some(_) => staleness.differences.push(Difference { container, key: None, frozen }),
                None => {}
            }
        }
        for key in unlisted::stale_keys(pod, source, consumer) {
            staleness.differences.push(Difference { container, key: Some(key), frozen: None });
        }
    }
    staleness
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
