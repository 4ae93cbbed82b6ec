//! Keys that count although no rule lists them: those that a setting refers to, and those that a program generates.

use std::collections::BTreeSet;

use super::{
    consumer::{Consumer, PodView, SourceView, States},
    doubt,
};
use crate::{
    decide::baseline::{span::Span, timeline::TimelineGap},
    model::{clock::Time, digest::Digest, snapshot::Entry},
};

/// The keys for which a program that reads the API needs a new start.
pub fn stale_keys<'a>(pod: PodView<'a>, source: SourceView<'a>, consumer: &Consumer<'a>) -> Vec<&'a str> {
    let Some(reader) = ApiReader::of(pod, source, consumer) else { return Vec::new() };
    let keys = reader.changed_referred_keys().into_iter().chain(reader.lost_keys()).chain(reader.late_keys());
    keys.filter(|key| !source.watched.ignores(key)).collect()
}

/// The gap in which such a program may have missed a change to a key that a setting refers to.
pub fn missed_change<'a>(pod: PodView<'a>, source: SourceView<'a>, consumer: &Consumer<'a>) -> Option<&'a TimelineGap> {
    let reader = ApiReader::of(pod, source, consumer)?;
    let SourceView { timeline, watched, .. } = source;
    timeline.latest()?;
    let gaps = watched.referred.keys().filter_map(|key| match reader.counted_later(*key) {
        Some(since) => timeline.gaps_in(Span::instant(since)).find(|gap| gap.edited > Some(since)),
        None => doubt::doubtful_gap(pod, source, consumer),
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
