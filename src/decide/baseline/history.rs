//! What one source held over time, as the controller keeps it once for all the pods that get it.
//!
//! A sidecar's timeline begins with its pod. [`SourceHistory::since`] cuts the same out of the shared one.
//!
//! Where the history does not show what a pod got, that is never taken for the live state. The pod's timeline then has a
//! gap, which makes it stale if reroll served its workload at the time of the edit, and unknown if not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    starts::{Arrival, ReadTime, Span},
    timeline::{End, PAST_READINGS, Sighting, Timeline, TimelineGap, TimelineReading, removes_a_key, writes_a_key},
};
use crate::model::clock::{MAX_SKEW, Time};

/// A state that no running container got is kept for this long. One that starts meanwhile may still find it in its files.
const SPARE_TIME: Duration = Duration::from_mins(3);
/// Beyond this, past states are merged.
const PAST_BYTES: usize = 256 << 10;
/// The kubelet's longest wait before it starts a container again.
const LONGEST_BACK_OFF: Duration = Duration::from_mins(5);

/// When a pod was given to a node. It cannot have got a state that had ended by then.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Birth {
    /// By the API server's clock.
    pub second: Time,
    /// Set if a watch delivered that very write.
    pub arrival: Option<Arrival>,
    /// When the controller began the rollout that the pod's template comes from.
    pub rollout: Option<Time>,
}

/// All the times at which one pod may have read a source.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exposure {
    pub birth: Birth,
    pub reads: Box<[ReadTime]>,
}

/// From when an edit of a source must reach the pods of one workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServedSince {
    pub time: Time,
    /// Of the write to the workload's settings, if a watch delivered that at `time`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
}

impl From<Time> for ServedSince {
    fn from(time: Time) -> Self {
        Self { time, version: None }
    }
}

/// What a sighting has changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Nothing,
    /// The source itself shows when it happened.
    Dated,
    /// Only this history shows when it happened.
    Undated,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceHistory {
    #[serde(flatten)]
    timeline: Timeline,
    /// The source's resource version at the first look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_version: Option<u64>,
    /// It was begun in format 1, which has a gap before the first look only if reroll served the workloads then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_migrated: bool,
    /// The source was out of the controller's scope at the first look, so no edit until then was reroll's to deliver.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    began_out_of_scope: bool,
}

impl Birth {
    /// Times are whole seconds, so a tie shows no order.
    fn came_after(self, reading: &TimelineReading) -> bool {
        let Some(end) = reading.end else { return false };
        match (end.arrival, self.arrival) {
            // The two watches need not keep step, so the API server's clock can confirm the order as well.
            (Some(write), Some(birth)) => {
                birth.is_after(write) || (birth.version > write.version && end.second <= self.second)
            }
            _ => end.second < self.second || self.rollout.is_some_and(|rollout| reading.until <= Some(rollout)),
        }
    }
}

impl Exposure {
    fn fits(&self, reading: &TimelineReading) -> bool {
        !self.birth.came_after(reading) && self.reads.iter().any(|read| reading.fits(*read))
    }

    /// The most that a new leader may allow for, which has only the times in the pod's status.
    fn as_listed(&self) -> Self {
        let widened = |read: &ReadTime| Span {
            from: read.span.from - LONGEST_BACK_OFF,
            to: read.span.to + TimelineGap::ROUNDING + 2 * MAX_SKEW,
        };
        let any_time = self.reads.is_empty().then_some(Span { from: Time::EPOCH, to: Time::EPOCH + Duration::MAX });
        let reads = self.reads.iter().map(widened).chain(any_time).map(ReadTime::from).collect();
        Self { birth: Birth { arrival: None, ..self.birth }, reads }
    }
}

impl SourceHistory {
    /// A history with no past, for a source that is out of the controller's scope.
    pub fn out_of_scope(sighting: Sighting, now: Time) -> Self {
        let mut history = Self { began_out_of_scope: true, ..Self::default() };
        history.record(sighting, now);
        history
    }

    /// Format 1 took a pod that was scheduled in the second of an edit to have come later. An upgrade must not restart it.
    pub fn migrate(&mut self) {
        self.is_migrated = true;
        for end in self.timeline.readings.iter_mut().filter_map(|reading| reading.end.as_mut()) {
            end.second = end.second - Duration::from_nanos(1);
        }
    }

    /// Adds a sighting whose digests are keyed.
    ///
    /// Between two known states, no third is assumed: an unseen edit of one key must not cast doubt on the others.
    pub fn record(&mut self, sighting: Sighting, now: Time) -> Change {
        let timeline = &mut self.timeline;
        let (before, after) = (timeline.latest(), sighting.keys.as_ref());
        let was_watched = sighting.blind_since.is_none();
        let is_dated = if was_watched { writes_a_key(before, after) } else { !removes_a_key(before, after) };
        let dated = sighting.edited.filter(|_| is_dated);

        let count = timeline.readings.len();
        if count == 0 {
            self.first_version = sighting.version.parse().ok();
        }
        timeline.record(sighting, MAX_SKEW, now);
        timeline.gaps.retain(|gap| gap.is_first() || gap.forgotten);
        self.shrink_to_fit();
        let timeline = &mut self.timeline;
        if timeline.readings.len() == count {
            return Change::Nothing;
        }
        if let [.., ended, latest] = timeline.readings.as_mut_slice() {
            ended.end = Some(End { second: dated.unwrap_or(now.whole_second()), arrival: latest.arrival });
        }
        if count == 0 || dated.is_some() { Change::Dated } else { Change::Undated }
    }

    /// The timeline of one pod, for whose workload reroll has watched the source since `served`.
    pub fn since(&self, pod: &Exposure, served: ServedSince) -> Timeline {
        let mut timeline = self.timeline.clone();
        timeline.readings.retain(|reading| !pod.birth.came_after(reading));
        if let Some(first) = timeline.readings.first_mut() {
            (first.from, first.arrival) = (Time::EPOCH, None);
        }
        timeline.gaps = self.gaps_for(pod, served).collect();
        timeline
    }

    /// The times in which the pod may have got a state that this history does not hold.
    fn gaps_for(&self, pod: &Exposure, served: ServedSince) -> impl Iterator<Item = TimelineGap> {
        let unseen = self.timeline.gaps.iter().filter_map(move |gap| match gap.edited? {
            _ if gap.forgotten => Some(*gap),
            edited if self.is_migrated => (edited >= pod.birth.second).then_some(*gap),
            edited => self.before_the_first_look(*gap, edited, pod.birth, served),
        });
        let pruned = pod.reads.iter().filter_map(move |read| {
            let readings = || self.timeline.readings.iter().filter(|reading| !pod.birth.came_after(reading));
            let next = readings().find(|reading| reading.until.is_none_or(|until| until > read.span.from))?;
            let is_unserved = next.from < served.time || self.is_migrated;
            let is_lacking = !readings().any(|reading| reading.fits(*read));
            is_lacking.then_some(TimelineGap {
                edited: Some(next.from),
                is_unserved,
                ..TimelineGap::forgotten(read.span)
            })
        });
        unseen.chain(pruned)
    }

    /// `None` if the pod came after the last edit that the source showed at the first look.
    fn before_the_first_look(
        &self,
        gap: TimelineGap,
        edited: Time,
        birth: Birth,
        served: ServedSince,
    ) -> Option<TimelineGap> {
        let is_later = birth.arrival.zip(self.first_version).is_some_and(|(birth, write)| birth.version > write);
        if edited < birth.second || (edited == birth.second && (is_later || gap.created)) {
            return None;
        }
        // An edit has only its second, and the watch of the workload can lag. So the versions decide where both are close.
        let is_in_order = served.version.is_some_and(|settings| self.first_version > Some(settings));
        let is_unserved =
            self.began_out_of_scope || edited + if is_in_order { MAX_SKEW } else { Duration::ZERO } < served.time;
        if gap.created {
            return Some(TimelineGap { is_unserved, ..gap });
        }
        let until_the_edit = Span { to: gap.span.to.min(edited + TimelineGap::ROUNDING + MAX_SKEW), ..gap.span };
        Some(TimelineGap { edited: Some(edited), is_unserved, ..TimelineGap::forgotten(until_the_edit) })
    }

    /// The place of the one state that every container of the pod got. `None` if that is not so plain.
    pub fn sole_state(&self, pod: &Exposure) -> Option<usize> {
        let mut fitting = self.timeline.readings.iter().enumerate().filter(|(_, reading)| pod.fits(reading));
        let (place, _) = fitting.next()?;
        (fitting.next().is_none() && self.gaps_for(pod, ServedSince::default()).next().is_none()).then_some(place)
    }

    /// Whether the times in the pod's status leave open what it got.
    pub fn is_ambiguous_for(&self, pod: &Exposure) -> bool {
        !self.timeline.readings.is_empty() && self.sole_state(&pod.as_listed()).is_none()
    }

    /// Drops the past states that none of the `pods` can have got, and merges the others if they are too many.
    pub fn prune(&mut self, pods: &[Exposure], now: Time) {
        let is_recent = |reading: &TimelineReading| reading.until.is_none_or(|until| now < until + SPARE_TIME);
        self.timeline.readings.retain(|reading| is_recent(reading) || pods.iter().any(|pod| pod.fits(reading)));

        let are_alike = |[a, b]: &[TimelineReading; 2]| pods.iter().all(|pod| pod.fits(a) == pod.fits(b));
        while self.timeline.past().len() > PAST_READINGS || self.timeline.past_weight(|_| true) > PAST_BYTES {
            let alike = self.timeline.past().array_windows().position(are_alike);
            // To merge states that pods tell apart can cost them a restart, so that is the last resort.
            let Some(place) = alike.or((self.timeline.past().len() > 4 * PAST_READINGS).then_some(0)) else { break };
            self.timeline.merge_with_the_next(place);
        }
        self.timeline.merge_spare_gaps(&[]);
        self.shrink_to_fit();
    }

    pub fn shrink_to_fit(&mut self) {
        self.timeline.readings.shrink_to_fit();
        self.timeline.gaps.shrink_to_fit();
    }

    /// How many keys the source has now.
    pub fn keys(&self) -> usize {
        self.timeline.latest().map_or(0, crate::model::snapshot::Snapshot::len)
    }
}
