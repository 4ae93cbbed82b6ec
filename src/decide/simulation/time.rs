//! Simulated time. The API server's clock is the true one, and each node has a clock of its own.

use std::time::Duration;

use fastrand::Rng;

use crate::model::clock::{MAX_SKEW, Time};

pub const TICK: Duration = Duration::from_millis(250);

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// One of the given numbers of milliseconds.
pub fn one_of(rng: &mut Rng, millis: &[u64]) -> Duration {
    Duration::from_millis(*rng.choice(millis).unwrap())
}

/// As Kubernetes stores a time.
pub fn whole_second(time: Time) -> Time {
    Time(jiff::Timestamp::from_second(time.unix_seconds()).unwrap())
}

#[derive(Clone, Copy, Debug, Default)]
pub struct NodeClock {
    ahead: Duration,
    behind: Duration,
}

impl NodeClock {
    pub fn random(rng: &mut Rng) -> Self {
        let skew = if rng.bool() { MAX_SKEW } else { MAX_SKEW / 40 * rng.u32(..40) };
        match rng.u8(..3) {
            0 => Self { ahead: skew, ..Self::default() },
            1 => Self { behind: skew, ..Self::default() },
            _ => Self::default(),
        }
    }

    /// What this clock shows at the true `time`.
    pub fn shows(self, time: Time) -> Time {
        time + self.ahead - self.behind
    }

    /// The true time at which this clock shows `shown`.
    pub fn when_it_shows(self, shown: Time) -> Time {
        shown + self.behind - self.ahead
    }
}

/// A stretch of true time.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub from: Time,
    pub to: Time,
}

impl Period {
    pub fn overlaps(self, other: Self) -> bool {
        self.from < other.to && other.from < self.to
    }
}
