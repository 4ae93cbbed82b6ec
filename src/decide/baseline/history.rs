//! What one source held over time, as the controller keeps it once for all the pods that get it.
//!
//! A sidecar's timeline begins with its pod. [`History::since`] cuts the same out of the shared one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    reading::{End, Gap, Reading},
    span::{Arrival, ReadTime},
    timeline::{PAST_READINGS, Sighting, Timeline, removes_a_key, writes_a_key},
};
use crate::model::clock::{MAX_SKEW, Time};

/// A state that no running container got is kept for this long. One that starts meanwhile may still find it in its files.
const SPARE_TIME: Duration = Duration::from_mins(3);
/// Beyond this, past states are merged.
const PAST_BYTES: usize = 256 << 10;

/// When a pod was given to a node. It cannot have got a state that had ended by then.
#[derive(Clone, Copy, Debug, Default)]
pub struct Birth {
    /// By the API server's clock.
    pub second: Time,
    /// Set if a watch delivered that very write.
    pub arrival: Option<Arrival>,
    /// When the controller began the rollout that the pod's template comes from.
    pub rollout: Option<Time>,
}

/// All the times at which one pod may have read a source.
#[derive(Clone, Debug, Default)]
pub struct Exposure {
    pub birth: Birth,
    pub reads: Box<[ReadTime]>,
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
#[serde(transparent)]
pub struct History(Timeline);

impl Birth {
    fn came_after(self, reading: &Reading) -> bool {
        let Some(end) = reading.end else { return false };
        match (end.arrival, self.arrival) {
            // The two watches need not keep step, so the API server's clock can confirm the order as well.
            (Some(write), Some(birth)) => {
                birth.is_after(write) || (birth.version > write.version && end.second <= self.second)
            }
            _ => end.second <= self.second || self.rollout.is_some_and(|rollout| reading.until <= Some(rollout)),
        }
    }
}

impl Exposure {
    fn fits(&self, reading: &Reading) -> bool {
        !self.birth.came_after(reading) && self.reads.iter().any(|read| reading.fits(*read))
    }
}

impl History {
    /// Adds a sighting whose digests are keyed.
    ///
    /// Pods are taken to have the first state that is seen, unless it was written after `doubt_after`. Between two known
    /// states, no third is assumed: an unseen edit of one key must not cast doubt on the others.
    pub fn record(&mut self, sighting: Sighting, doubt_after: Time, now: Time) -> Change {
        let (before, after) = (self.0.latest(), sighting.keys.as_ref());
        let was_watched = sighting.blind_since.is_none();
        let is_dated = if was_watched { writes_a_key(before, after) } else { !removes_a_key(before, after) };
        let dated = sighting.edited.filter(|_| is_dated);

        let count = self.0.readings.len();
        self.0.record(sighting, MAX_SKEW, now);
        let is_in_doubt = |gap: &Gap| gap.is_first() && gap.edited > Some(doubt_after);
        if count == 0 {
            self.0.gaps.retain(is_in_doubt);
        } else {
            self.0.gaps.retain(|gap| gap.is_first() || gap.forgotten);
        }
        if self.0.readings.len() == count {
            return Change::Nothing;
        }
        if let [.., ended, latest] = self.0.readings.as_mut_slice() {
            ended.end = Some(End { second: dated.unwrap_or(now.whole_second()), arrival: latest.arrival });
        }
        if count == 0 || dated.is_some() { Change::Dated } else { Change::Undated }
    }

    /// The timeline of one pod.
    pub fn since(&self, birth: Birth) -> Timeline {
        let mut timeline = self.0.clone();
        timeline.readings.retain(|reading| !birth.came_after(reading));
        if let Some(first) = timeline.readings.first_mut() {
            (first.from, first.arrival) = (Time::EPOCH, None);
        }
        timeline
    }

    /// The place of the one state that every container of the pod got. `None` if that is not so plain.
    pub fn sole_state(&self, pod: &Exposure) -> Option<usize> {
        let may_concern = |gap: &Gap| gap.forgotten || gap.edited >= Some(pod.birth.second);
        let mut fitting = self.0.readings.iter().enumerate().filter(|(_, reading)| pod.fits(reading));
        let (place, _) = fitting.next()?;
        (fitting.next().is_none() && !self.0.gaps.iter().any(may_concern)).then_some(place)
    }

    /// Drops the past states that none of the `pods` can have got, and merges the others if they are too many.
    pub fn prune(&mut self, pods: &[&Exposure], now: Time) {
        let is_recent = |reading: &Reading| reading.until.is_none_or(|until| now < until + SPARE_TIME);
        self.0.readings.retain(|reading| is_recent(reading) || pods.iter().any(|pod| pod.fits(reading)));

        let are_alike = |[a, b]: &[Reading; 2]| pods.iter().all(|pod| pod.fits(a) == pod.fits(b));
        while self.0.past().len() > PAST_READINGS || self.0.past_weight(|_| true) > PAST_BYTES {
            let alike = self.0.past().array_windows().position(are_alike);
            // To merge states that pods tell apart can cost them a restart, so that is the last resort.
            let Some(place) = alike.or((self.0.past().len() > 4 * PAST_READINGS).then_some(0)) else { break };
            self.0.merge_with_the_next(place);
        }
        self.0.merge_spare_gaps(&[]);
        self.0.readings.shrink_to_fit();
        self.0.gaps.shrink_to_fit();
    }

    /// How many keys the source has now.
    pub fn keys(&self) -> usize {
        self.0.latest().map_or(0, crate::model::snapshot::Snapshot::len)
    }
}
