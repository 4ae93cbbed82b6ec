//! Keys that count although no rule lists them: those that a setting refers to, and those that a program generates.

use std::collections::BTreeSet;

use super::{
    consumer::{Consumer, PodView, SourceView, States},
    doubt,
};
use crate::{
    decide::baseline::span::Span,
    model::{clock::Time, digest::Digest, snapshot::Entry},
};

/// The keys for which a program that reads the API needs a new start. `None` is a change that it may have missed.
pub fn stale_keys<'a>(pod: PodView<'a>, source: SourceView<'a>, consumer: &Consumer<'a>) -> Vec<Option<&'a str>> {
    if consumer.by.is_some() || consumer.takes_others_keys {
        return Vec::new();
    }
    let reader = Reader { pod, source, consumer };
    let keys = reader.changed_referred_keys().into_iter().chain(reader.lost_keys()).chain(reader.late_keys());
    let mut stale: Vec<_> = keys.filter(|key| !source.watched.ignores(key)).map(Some).collect();
    stale.extend(reader.may_have_missed_a_referred_key().then_some(None));
    stale
}

/// One container that reads one source through the API.
#[derive(Clone, Copy)]
struct Reader<'c, 'a> {
    pod: PodView<'a>,
    source: SourceView<'a>,
    consumer: &'c Consumer<'a>,
}

impl<'a> Reader<'_, 'a> {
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

    fn may_have_missed_a_referred_key(self) -> bool {
        let SourceView { timeline, watched, .. } = self.source;
        let is_in_doubt = |key: &Digest| match self.counted_later(*key) {
            Some(since) => timeline.gaps_in(Span::instant(since)).any(|gap| gap.edited > Some(since)),
            None => doubt::has_a_doubtful_gap(self.pod, self.source, self.consumer),
        };
        timeline.latest().is_some() && watched.referred.keys().any(is_in_doubt)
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
