//! Keys whose variable or file comes from somewhere else.

use std::sync::Arc;

use super::consumer::{Consumer, PodView};
use crate::{
    model::{snapshot::Entry, source::Source},
    policy::uses::Use,
};

/// Whether the file may come from another source of the same projected volume.
pub fn is_contested(pod: PodView<'_>, by: &Use, key: &str, file: &str) -> bool {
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
pub fn is_taken_over(pod: PodView<'_>, consumer: &Consumer<'_>, key: &str) -> bool {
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
pub fn is_overridden(pod: PodView<'_>, consumer: &Consumer<'_>, key: &str) -> bool {
    let Some(by) = consumer.by else { return false };
    let surely_has = |source: &Source, key: &str| {
        let timeline = pod.baseline.sources.get(source).filter(|_| pod.policy.sources.contains_key(source));
        let Some(timeline) = timeline else { return false };
        let mut then_and_now = timeline.fitting(consumer.read, |_| true).into_iter().chain([timeline.latest()]);
        then_and_now.all(|state| state.and_then(|keys| keys.get(key)).is_some_and(|entry| !entry.is_unknown()))
    };
    by.definitions.hide(&by.source, key, &surely_has)
}
