//! What one source or volume held over time, as far as the sidecar saw.
//!
//! A timeline has two kinds of entry: a state that was seen, and a time in which the sidecar was not looking.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::starts::{Arrival, ReadTime, Span};
use crate::model::{
    clock::{MAX_SKEW, Time},
    snapshot::{Entry, KeyNames, Snapshot},
};

/// Past readings serve a start that the pod's status does not show yet. Beyond these limits they are merged.
pub(super) const PAST_READINGS: usize = 8;
const PAST_KEYS: usize = 4096;
const SPARE_GAPS: usize = 4;

/// One look at a source or volume.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    /// `None` if it does not exist.
    pub keys: Option<Snapshot>,
    /// Differs whenever anything was written.
    pub version: String,
    /// When a key was last written, as far as the source itself tells.
    pub edited: Option<Time>,
    pub created: Option<Time>,
    /// Set if the observer was not looking since then. A new observer gives [`Time::EPOCH`].
    pub blind_since: Option<Time>,
}

/// The states of one source or volume in order, and the times in which it was not watched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub(super) readings: Vec<TimelineReading>,
    pub(super) gaps: Vec<TimelineGap>,
    /// Of the latest sighting.
    version: String,
    /// When the latest reading was last known to hold.
    seen: Time,
}

impl Timeline {
    pub fn latest(&self) -> Option<&Snapshot> {
        self.readings.last()?.keys.as_ref()
    }

    /// Whether the oldest state that is known passes `test`.
    pub fn began(&self, test: impl Fn(Option<&Snapshot>) -> bool) -> bool {
        self.readings.first().is_some_and(|first| test(first.keys.as_ref()))
    }

    pub fn ever_existed(&self) -> bool {
        self.states().next().is_some()
    }

    pub fn ever_held(&self, key: &str, entry: Entry) -> bool {
        self.states().any(|keys| Entry::same(keys.get(key), Some(entry), false))
    }

    /// Every key that any reading has, with repeats.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.states().flat_map(Snapshot::keys)
    }

    /// The earliest time from which it may have been as it is now.
    pub fn last_change(&self) -> Time {
        self.readings.last().map_or(Time::EPOCH, |reading| reading.from)
    }

    /// The earliest time from which `keys` may have had their latest values. With no keys, any key counts.
    pub fn last_change_of(&self, keys: &KeyNames) -> Time {
        let entry = |reading: &TimelineReading, key| reading.keys.as_ref().and_then(|state| state.get(key));
        let differ =
            |[a, b]: &&[TimelineReading; 2]| keys.is_empty() || keys.iter().any(|key| entry(a, key) != entry(b, key));
        let change = self.readings.array_windows().rfind(differ).map(|[_, later]| later.from);
        // A change before the first reading is known only by the time of the edit.
        change.or(self.gaps.iter().find(|gap| gap.is_first()).and_then(|gap| gap.edited)).unwrap_or(Time::EPOCH)
    }

    fn states(&self) -> impl Iterator<Item = &Snapshot> {
        self.readings.iter().filter_map(|reading| reading.keys.as_ref())
    }

    pub(super) fn past(&self) -> &[TimelineReading] {
        self.readings.split_last().map_or(&[], |(_, past)| past)
    }

    /// The states that a container may have got, given that it could start only with a `viable` one.
    pub fn fitting(&self, read: ReadTime, viable: impl Fn(Option<&Snapshot>) -> bool) -> Vec<Option<&Snapshot>> {
        let viable: Vec<&TimelineReading> =
            self.readings.iter().filter(|reading| viable(reading.keys.as_ref())).collect();
        let mut fitting: Vec<&TimelineReading> = viable.iter().copied().filter(|reading| reading.fits(read)).collect();
        if fitting.is_empty() {
            // The container did start, so the next viable state came sooner than the clocks say.
            fitting.extend(viable.iter().find(|reading| reading.until.is_none_or(|until| until > read.span.from)));
        }
        fitting.into_iter().map(|reading| reading.keys.as_ref()).collect()
    }

    pub fn gaps_in(&self, span: Span) -> impl Iterator<Item = &TimelineGap> {
        self.gaps.iter().filter(move |gap| gap.span.overlaps(span))
    }

    /// Adds a sighting. `skew` is how far the clock behind [`Sighting::edited`] may be off the sidecar's.
    pub fn record(&mut self, sighting: Sighting, skew: Duration, now: Time) {
        let blind_since = self.blind_since(&sighting);
        if let Some(from) = blind_since {
            let created = sighting.edited.is_some() && sighting.edited == sighting.created;
            let (span, edited) = (Span { from, to: now }, sighting.edited);
            self.gaps.push(TimelineGap { span, edited, created, forgotten: false, is_unserved: false });
        }
        self.version.clone_from(&sighting.version);
        self.seen = now;

        let Some(last) = self.readings.last_mut() else {
            self.readings.push(TimelineReading {
                from: Time::EPOCH,
                until: None,
                keys: sighting.keys,
                arrival: None,
                end: None,
            });
            return;
        };
        if have_the_same_bytes(last.keys.as_ref(), sighting.keys.as_ref()) {
            // Some keys may have been read as YAML for the first time.
            last.keys = sighting.keys;
            return;
        }
        let change = match blind_since {
            Some(since) => date_an_unseen_change(last, &sighting, Span { from: since.min(now), to: now }, skew),
            None => date_a_watched_change(last, &sighting, now),
        };
        let arrival = Arrival::new(now, &sighting.version).filter(|_| blind_since.is_none());
        last.until = Some(change.to);
        if let (Some(before), Some(after)) = (&mut last.keys, &sighting.keys) {
            before.share_names_with(after);
        }
        let from = change.from.max(last.from);
        self.readings.push(TimelineReading { from, until: None, keys: sighting.keys, arrival, end: None });
    }

    /// Since when writes may have gone unseen. An unchanged version shows that none did.
    fn blind_since(&self, sighting: &Sighting) -> Option<Time> {
        match sighting.blind_since {
            _ if self.readings.is_empty() => Some(Time::EPOCH),
            _ if sighting.version == self.version => None,
            Some(since) if since == Time::EPOCH => Some(self.seen),
            since => since,
        }
    }

    pub fn seen(&self) -> Time {
        self.seen
    }

    /// Notes that the observer was still looking at `time`.
    pub fn vouch(&mut self, time: Time) {
        self.seen = self.seen.max(time);
    }

    /// Takes keys that no reading has as having been there all along.
    pub fn adopt_new_keys(&mut self, keys: &Snapshot) {
        let known: BTreeSet<&str> = self.keys().collect();
        let new: Vec<(&str, Entry)> = keys.iter().filter(|(key, _)| !known.contains(key)).collect();
        for past in self.readings.iter_mut().filter_map(|reading| reading.keys.as_mut()) {
            *past = past.iter().chain(new.iter().copied()).collect();
        }
    }

    /// Bounds the history by merging the oldest neighbours that none of the `needed` times tells apart.
    pub fn prune(&mut self, needed: &[ReadTime]) {
        let are_alike = |[a, b]: &[TimelineReading; 2]| needed.iter().all(|read| a.fits(*read) == b.fits(*read));
        while self.is_too_long() {
            let Some(index) = self.past().array_windows().position(are_alike) else { break };
            self.merge_with_the_next(index);
        }
        self.merge_spare_gaps(needed);
    }

    fn is_too_long(&self) -> bool {
        let keys: usize = self.past().iter().filter_map(|reading| reading.keys.as_ref()).map(Snapshot::len).sum();
        self.past().len() > PAST_READINGS || keys > PAST_KEYS
    }

    pub(super) fn merge_with_the_next(&mut self, index: usize) {
        let later = self.readings.remove(index + 1);
        let merged = &mut self.readings[index];
        merged.absorb(later);
        // Where keys come and go for ever, even their names must be forgotten. A gap keeps the doubt.
        let (Some(keys), Some(until)) = (&mut merged.keys, merged.until) else { return };
        if keys.iter().filter(|(_, entry)| entry.is_unknown()).count() > PAST_KEYS {
            *keys = keys.iter().filter(|(_, entry)| !entry.is_unknown()).collect();
            self.gaps.push(TimelineGap::forgotten(Span { from: merged.from, to: until }));
        }
    }

    /// Merges the oldest gaps beyond a few, as long as none of the `needed` times lies in what they span.
    pub(super) fn merge_spare_gaps(&mut self, needed: &[ReadTime]) {
        self.gaps.sort_by_key(|gap| gap.span.to);
        let mut index = 0;
        while self.gaps.len() > SPARE_GAPS && index + 1 < self.gaps.len() {
            let (earlier, later) = (self.gaps[index].span, self.gaps[index + 1].span);
            let both = Span { from: earlier.from.min(later.from), to: later.to };
            if needed.iter().any(|read| read.span.overlaps(both)) {
                index += 1;
            } else {
                self.gaps.splice(index..index + 2, [TimelineGap::forgotten(both)]);
            }
        }
    }

    /// About how many bytes the past readings take that `counts` picks.
    pub fn past_weight(&self, counts: impl Fn(&TimelineReading) -> bool) -> usize {
        self.past().iter().filter(|reading| counts(reading)).map(TimelineReading::weight).sum()
    }

    /// Replaces the oldest past reading that `may_go` by a gap. False if there is none.
    pub fn forget_a_past_reading(&mut self, may_go: impl Fn(&TimelineReading) -> bool) -> bool {
        let Some(index) = self.past().iter().position(may_go) else { return false };
        let TimelineReading { from, until, .. } = self.readings.remove(index);
        self.gaps.push(TimelineGap::forgotten(Span { from, to: until.unwrap_or(self.seen) }));
        true
    }
}

/// The time within which a change happened that a watch delivered. The watch may have lagged.
fn date_a_watched_change(last: &TimelineReading, sighting: &Sighting, now: Time) -> Span {
    let edited = sighting.edited.filter(|_| writes_a_key(last.keys.as_ref(), sighting.keys.as_ref()));
    Span { from: edited.map_or(now, |edited| edited.min(now)), to: now }
}

/// The time within which a change happened during `gap`.
///
/// The API server notes when a key is written, but not when one is removed.
fn date_an_unseen_change(last: &TimelineReading, sighting: &Sighting, gap: Span, skew: Duration) -> Span {
    let (before, after) = (last.keys.as_ref(), sighting.keys.as_ref());
    let mut change = gap;
    if let Some(edited) = sighting.edited {
        if writes_a_key(before, after) {
            change.from = (edited - skew).min(gap.to);
        }
        if !removes_a_key(before, after) {
            change.to = (edited + TimelineGap::ROUNDING + skew).clamp(gap.from, gap.to);
        }
    }
    change
}

fn have_the_same_bytes(before: Option<&Snapshot>, after: Option<&Snapshot>) -> bool {
    match (before, after) {
        (Some(before), Some(after)) => before.same_bytes(after),
        _ => before.is_none() && after.is_none(),
    }
}

/// Creating the source counts too.
pub(super) fn writes_a_key(before: Option<&Snapshot>, after: Option<&Snapshot>) -> bool {
    let (Some(before), Some(after)) = (before, after) else { return before.is_none() };
    after.iter().any(|(key, entry)| !Entry::same(before.get(key), Some(entry), false))
}

/// Deleting the source counts too.
pub(super) fn removes_a_key(before: Option<&Snapshot>, after: Option<&Snapshot>) -> bool {
    let (Some(before), Some(after)) = (before, after) else { return after.is_none() };
    before.keys().any(|key| after.get(key).is_none())
}

/// One state of a source or volume, and the widest time in which it may have been live.
///
/// Neighbours overlap where the time of an edit is not known exactly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimelineReading {
    pub from: Time,
    /// `None` for the latest state.
    pub until: Option<Time>,
    /// `None` while the source did not exist.
    pub keys: Option<Snapshot>,
    /// Set if a watch delivered the very write that began this state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrival: Option<Arrival>,
    /// Only the controller notes this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

/// The write that ended a state, as far as it can be put in order with the scheduling of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// By the API server's clock. For a removal, which it does not date, when the controller saw it.
    pub second: Time,
    pub arrival: Option<Arrival>,
}

impl TimelineReading {
    /// Whether a container may have got this state.
    pub fn fits(&self, read: ReadTime) -> bool {
        let had_ended = self.until.is_some_and(|until| until <= read.span.from);
        !had_ended && self.may_have_begun(read)
    }

    fn may_have_begun(&self, read: ReadTime) -> bool {
        match (self.arrival, read.shown) {
            (Some(write), Some(shown)) if write.is_after(shown) => false,
            // The write came first. Its time is by the API server's clock, which may be ahead.
            (Some(_), Some(_)) => self.from < read.span.to + MAX_SKEW,
            _ => self.from < read.span.to,
        }
    }

    /// Merges the next state into this one. A key on which the two differ becomes [`Entry::unknown`].
    fn absorb(&mut self, later: Self) {
        (self.until, self.end) = (later.until.max(self.until), later.end);
        let (ours, theirs) = (self.keys.take().unwrap_or_default(), later.keys.unwrap_or_default());
        let merge = |key| match (ours.get(key), theirs.get(key)) {
            (Some(a), Some(b)) if a.bytes == b.bytes => (key, a),
            (Some(a), Some(b)) if a.meaning == b.meaning => (key, Entry { meaning: a.meaning, ..Entry::unknown() }),
            _ => (key, Entry::unknown()),
        };
        let only_theirs = theirs.keys().filter(|key| ours.get(key).is_none());
        self.keys = Some(ours.keys().chain(only_theirs).map(merge).collect());
    }

    pub fn weight(&self) -> usize {
        self.keys.as_ref().map_or(0, Snapshot::weight)
    }
}

/// A time in which states may have come and gone unseen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimelineGap {
    pub span: Span,
    /// The last edit that the source showed at the end of the gap.
    pub edited: Option<Time>,
    /// Whether that edit was the source's creation.
    pub created: bool,
    /// What happened in this time was dropped to save memory, so anything may have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
    /// reroll did not serve the workload then. What it missed makes a pod unknown, and is no reason for a restart.
    #[serde(skip)]
    pub is_unserved: bool,
}

impl TimelineGap {
    pub fn forgotten(span: Span) -> Self {
        Self { span, edited: Some(span.to), created: false, forgotten: true, is_unserved: false }
    }

    /// Whether it is the time before the sidecar's first look.
    pub fn is_first(&self) -> bool {
        self.span.from == Time::EPOCH
    }

    /// The API server gives whole seconds, so an edit may be up to this much later than it says.
    pub const ROUNDING: Duration = Duration::from_secs(1);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::clock::MAX_SKEW;

    fn at(seconds: u64) -> Time {
        Time::EPOCH + Duration::from_secs(seconds)
    }

    fn edit(timeline: &mut Timeline, value: &str, edited: u64, seen: u64, blind_since: Option<u64>) {
        let keys = Some(Snapshot::of(&[("k", value), ("still", "1")]));
        let (version, blind_since) = (edited.to_string(), blind_since.map(at));
        timeline.record(
            Sighting { keys, version, edited: Some(at(edited)), created: None, blind_since },
            Duration::ZERO,
            at(seen),
        );
    }

    fn second(start: u64) -> ReadTime {
        Span { from: at(start), to: at(start + 1) }.into()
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
        assert_eq!([11, 15].map(|start| timeline.gaps_in(second(start).span).count()), [0, 1]);
    }

    #[test]
    fn keys_that_come_and_go_take_bounded_room_and_leave_a_doubt() {
        let mut timeline = Timeline::default();
        for time in 0..100 {
            let keys = (0..100).map(|key| (format!("{time}.{key}"), Entry::of(b"", false))).collect();
            timeline.record(Sighting { keys: Some(keys), ..Sighting::default() }, Duration::ZERO, at(time));
            timeline.prune(&[]);
        }
        assert!(timeline.keys().count() <= PAST_KEYS + 200);
        assert!(timeline.gaps_in(second(20).span).any(|gap| gap.edited.is_some()));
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
        assert_eq!(timeline.gaps_in(second(500).span).count(), 0);
    }

    #[test]
    fn after_a_gap_the_clock_of_the_api_server_is_trusted_only_within_the_skew() {
        let mut timeline = Timeline::default();
        edit(&mut timeline, "a", 1, 10, None);
        let keys = Some(Snapshot::of(&[("k", "b"), ("still", "1")]));
        let sighting = Sighting { keys, edited: Some(at(50)), blind_since: Some(at(12)), ..Sighting::default() };
        timeline.record(sighting, MAX_SKEW, at(90));
        assert_eq!([39, 40, 60, 61].map(|start| values(&timeline, start)), ["a", "ab", "ab", "b"]);
    }

    #[test]
    fn to_save_memory_a_state_that_no_start_needs_goes_first_and_leaves_a_doubt() {
        let mut timeline = Timeline::default();
        for (value, time) in [("a", 10), ("b", 20), ("c", 30)] {
            edit(&mut timeline, value, time, time, None);
        }
        assert!(timeline.forget_a_past_reading(|reading| !reading.fits(second(15))));
        assert!(!timeline.forget_a_past_reading(|reading| !reading.fits(second(15))));
        assert_eq!(values(&timeline, 15), "a");
        assert_eq!([15, 25].map(|start| timeline.gaps_in(second(start).span).any(|gap| gap.forgotten)), [false, true]);
    }
}
