//! The time of one step, and when the next one is needed.

use crate::model::clock::Time;

/// Collects the earliest time at which a decision changes by itself.
pub struct Alarm {
    pub now: Time,
    pub wake: Option<Time>,
}

impl Alarm {
    pub fn new(now: Time) -> Self {
        Self { now, wake: None }
    }

    pub fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    /// Whether `time` has come. If not, asks for another step at that time.
    pub fn is_due(&mut self, time: Time) -> bool {
        if self.now < time {
            self.wake_by(time);
        }
        self.now >= time
    }
}
