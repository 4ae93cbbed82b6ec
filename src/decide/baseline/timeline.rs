//! What one source or volume held over time, as far as the sidecar saw.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use crate::model::{
    clock::Time,
    snapshot::{Entry, Snapshot},
};

/// Past readings serve a start that the pod's status does not show yet. Beyond these limits they are merged.
const PAST_READINGS: usize = 8;
const PAST_KEYS: usize = 4096;
const SPARE_GAPS: usize = 4;

/// The time within which a program read its config.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub from: Time,
    pub to: Time,
}

impl Span {
    fn overlaps(self, other: Self) -> bool {
        self.from < other.to && other.from < self.to
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The widest time in which it may have been live. Neighbours overlap where the time of an edit is not exact.
    pub from: Time,
    pub until: Option<Time>,
    /// `None` while the source did not exist.
    pub keys: Option<Snapshot>,
}

impl Reading {
    fn fits(&self, span: Span) -> bool {
        self.from < span.to && self.until.is_none_or(|until| span.from < until)
    }

    /// A key on which the two differ is from then on unlike any value, and unlike being absent.
    fn absorb(&mut self, later: Self) {
        self.until = later.until.max(self.until);
        let (ours, theirs) = (self.keys.take().unwrap_or_default(), later.keys.unwrap_or_default());
        let merge = |key| match (ours.get(key), theirs.get(key)) {
            (Some(a), Some(b)) if a.bytes == b.bytes => (key, a),
            (Some(a), Some(b)) if a.meaning == b.meaning => (key, Entry { meaning: a.meaning, ..Entry::unknown() }),
            _ => (key, Entry::unknown()),
        };
        self.keys = Some(ours.keys().chain(theirs.keys()).map(merge).collect());
    }
}

/// A time in which states may have come and gone unseen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub span: Span,
    /// The last edit that the source showed at the end of the gap.
    pub edited: Option<Time>,
    /// Whether that edit was the source's creation.
    pub created: bool,
}

impl Gap {
    pub fn is_first(&self) -> bool {
        self.span.from == Time::EPOCH
    }
}

/// One look at a source or volume.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    pub keys: Option<Snapshot>,
    /// Differs whenever anything was written.
    pub version: String,
    pub edited: Option<Time>,
    pub created: Option<Time>,
    /// Set if the observer was not looking since then. A new observer gives [`Time::EPOCH`].
    pub blind_since: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    readings: Vec<Reading>,
    gaps: Vec<Gap>,
    version: String,
    /// When the latest reading was last known to hold.
    seen: Time,
}

impl Timeline {
    pub fn latest(&self) -> Option<&Snapshot> {
        self.readings.last()?.keys.as_ref()
    }

    pub fn ever_existed(&self) -> bool {
        self.readings.iter().any(|reading| reading.keys.is_some())
    }

    pub fn ever_held(&self, key: &str, entry: Entry) -> bool {
        self.readings
            .iter()
            .any(|reading| Entry::same(reading.keys.as_ref().and_then(|keys| keys.get(key)), Some(entry), false))
    }

    /// Every key that any reading has, with repeats.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.readings.iter().filter_map(|reading| reading.keys.as_ref()).flat_map(Snapshot::keys)
    }

    /// The states that a program may have read in `span`, given that it could start only with a `viable` one.
    pub fn fitting(&self, span: Span, viable: impl Fn(Option<&Snapshot>) -> bool) -> Vec<Option<&Snapshot>> {
        let viable = || self.readings.iter().filter(|reading| viable(reading.keys.as_ref()));
        let mut fitting: Vec<&Reading> = viable().filter(|reading| reading.fits(span)).collect();
        if fitting.is_empty() {
            // It did start, so the next viable state came sooner than the clocks say.
            fitting.extend(viable().find(|reading| reading.from >= span.to));
        }
        fitting.into_iter().map(|reading| reading.keys.as_ref()).collect()
    }

    pub fn gaps_in(&self, span: Span) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(move |gap| gap.span.overlaps(span))
    }

    pub fn record(&mut self, sighting: Sighting, now: Time) {
        let Sighting { keys, version, edited, created, blind_since } = sighting;
        let blind_since = match self.readings.last() {
            None => Some(Time::EPOCH),
            Some(_) => blind_since
                .filter(|_| version != self.version)
                .map(|since| if since == Time::EPOCH { self.seen } else { since }),
        };
        if let Some(from) = blind_since {
            self.gaps.push(Gap {
                span: Span { from, to: now },
                edited,
                created: edited.is_some() && edited == created,
            });
        }
        (self.version, self.seen) = (version, now);
        let Some(last) = self.readings.last_mut() else {
            return self.readings.push(Reading { from: Time::EPOCH, until: None, keys });
        };
        if last.keys.as_ref().zip(keys.as_ref()).map_or(last.keys == keys, |(old, new)| old.same_bytes(new)) {
            // The meanings may be new.
            last.keys = keys;
            return;
        }
        // The server notes when a key is written, but not when one is removed.
        let written = has_news(keys.as_ref(), last.keys.as_ref(), true) || last.keys.is_none();
        let removed = has_news(last.keys.as_ref(), keys.as_ref(), false) || keys.is_none();
        let edited = edited.map(|edited| edited.min(now));
        let from = edited.filter(|_| written).or(blind_since).unwrap_or(now).max(last.from);
        // Only after a gap is another machine's clock better than our own for the end of a state.
        let ended = edited.filter(|_| blind_since.is_some() && !removed).map(|edited| edited + Duration::from_secs(1));
        last.until = Some(ended.map_or(now, |ended| ended.clamp(blind_since.unwrap_or(now).min(now), now)));
        self.readings.push(Reading { from, until: None, keys });
    }

    /// Notes that the observer was still looking at `time`.
    pub fn vouch(&mut self, time: Time) {
        self.seen = self.seen.max(time);
    }

    /// Takes keys that no reading has as having been there all along.
    pub fn adopt_new_keys(&mut self, keys: Option<&Snapshot>) {
        let known: BTreeSet<String> = self.keys().map(str::to_owned).collect();
        let Some(keys) = keys else { return };
        for past in self.readings.iter_mut().filter_map(|reading| reading.keys.as_mut()) {
            *past = past.iter().chain(keys.iter().filter(|(key, _)| !known.contains(*key))).collect();
        }
    }

    /// Bounds the history by merging the oldest neighbours that none of `needed` tells apart.
    pub fn prune(&mut self, needed: &[Span]) {
        loop {
            let past = self.readings.split_last().map_or(&[][..], |(_, past)| past);
            let keys: usize = past.iter().filter_map(|reading| reading.keys.as_ref()).map(Snapshot::len).sum();
            let alike = |[a, b]: &[Reading; 2]| needed.iter().all(|span| a.fits(*span) == b.fits(*span));
            let too_many = past.len() > PAST_READINGS || keys > PAST_KEYS;
            let Some(index) = past.array_windows().position(alike).filter(|_| too_many) else { break };
            let later = self.readings.remove(index + 1);
            let merged = &mut self.readings[index];
            merged.absorb(later);
            // Where keys come and go for ever, even their names must be forgotten. A gap keeps the doubt.
            if let Some((keys, to)) = merged.keys.as_mut().zip(merged.until)
                && keys.iter().filter(|(_, entry)| entry.is_unknown()).count() > PAST_KEYS
            {
                *keys = keys.iter().filter(|(_, entry)| !entry.is_unknown()).collect();
                self.gaps.push(Gap { span: Span { from: merged.from, to }, edited: Some(to), created: false });
            }
        }
        self.merge_spare_gaps(needed);
    }

    fn merge_spare_gaps(&mut self, needed: &[Span]) {
        let is_needed = |span: Span| needed.iter().any(|needed| span.overlaps(*needed));
        self.gaps.sort_by_key(|gap| gap.span.to);
        let mut excess = self.gaps.len().saturating_sub(SPARE_GAPS);
        self.gaps.dedup_by(|later, earlier| {
            let span = Span { from: earlier.span.from.min(later.span.from), to: later.span.to };
            let merge = excess > 0 && !is_needed(span);
            if merge {
                *earlier = Gap { span, edited: Some(span.to), created: false };
                excess -= 1;
            }
            merge
        });
    }
}

/// Whether `a` has a key that `b` lacks or, with `by_value`, holds differently.
fn has_news(a: Option<&Snapshot>, b: Option<&Snapshot>, by_value: bool) -> bool {
    let mut entries = a.into_iter().flat_map(Snapshot::iter);
    entries.any(|(key, entry)| b.and_then(|b| b.get(key)).is_none_or(|other| by_value && other.bytes != entry.bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time::EPOCH + Duration::from_secs(seconds)
    }

    fn edit(timeline: &mut Timeline, value: &str, edited: u64, seen: u64, blind_since: Option<u64>) {
        let keys = Some(Snapshot::of(&[("k", value), ("still", "1")]));
        let (version, blind_since) = (edited.to_string(), blind_since.map(at));
        timeline.record(Sighting { keys, version, edited: Some(at(edited)), created: None, blind_since }, at(seen));
    }

    fn second(start: u64) -> Span {
        Span { from: at(start), to: at(start + 1) }
    }

    fn values(timeline: &Timeline, start: u64) -> String {
        let fitting = timeline.fitting(second(start), |_| true);
        ["a", "b"]
            .into_iter()
            .filter(|value| fitting.contains(&Some(&Snapshot::of(&[("k", value), ("still", "1")]))))
            .collect()
    }

    #[test]
    fn while_a_watch_lags_both_states_fit() {
        let mut timeline = Timeline::default();
        edit(&mut timeline, "a", 1, 10, None);
        edit(&mut timeline, "b", 20, 25, None);
        assert_eq!([15, 22, 26].map(|start| values(&timeline, start)), ["a", "ab", "b"]);
    }

    #[test]
    fn after_a_gap_the_time_of_the_edit_ends_the_old_state() {
        let mut timeline = Timeline::default();
        edit(&mut timeline, "a", 1, 10, None);
        edit(&mut timeline, "b", 20, 90, Some(12));
        assert_eq!([15, 50].map(|start| values(&timeline, start)), ["a", "b"]);
        assert_eq!([11, 15].map(|start| timeline.gaps_in(second(start)).count()), [0, 1]);
    }

    #[test]
    fn keys_that_come_and_go_take_bounded_room_and_leave_a_doubt() {
        let mut timeline = Timeline::default();
        for time in 0..100 {
            let keys = (0..100).map(|key| (format!("{time}.{key}"), Entry::of(b"", false))).collect();
            timeline.record(Sighting { keys: Some(keys), ..Sighting::default() }, at(time));
            timeline.prune(&[]);
        }
        assert!(timeline.keys().count() <= PAST_KEYS + 200);
        assert!(timeline.gaps_in(second(20)).any(|gap| gap.edited.is_some()));
    }

    #[test]
    fn endless_edits_take_bounded_room_and_keep_what_a_start_needs() {
        let mut timeline = Timeline::default();
        edit(&mut timeline, "a", 1, 10, None);
        for time in 20..1000 {
            edit(&mut timeline, &time.to_string(), time, time, None);
            timeline.prune(&[second(15)]);
        }
        assert_eq!((timeline.readings.len(), values(&timeline, 15).as_str()), (PAST_READINGS + 1, "a"));
        // For a start that shows only now, the key that churned is unknown, and the other is still certain.
        let merged = timeline.fitting(second(500), |_| true)[0].unwrap();
        assert_eq!(
            (merged.get("k"), merged.get("still")),
            (Some(Entry::unknown()), timeline.latest().unwrap().get("still"))
        );
        assert_eq!(timeline.gaps_in(second(500)).count(), 0);
    }
}
