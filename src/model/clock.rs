//! Wall-clock time whose arithmetic cannot overflow, since many times come from annotations.

use std::{
    fmt,
    ops::{Add, Sub},
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// How far a node's clock may be off the API server's, in either direction, without a change being missed.
pub const MAX_SKEW: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Timestamp);

impl Time {
    /// Earlier than anything a cluster records.
    pub const EPOCH: Self = Self(Timestamp::UNIX_EPOCH);

    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).try_into().unwrap_or_default()
    }

    /// As Kubernetes stores a time.
    #[must_use]
    pub fn whole_second(self) -> Self {
        Self(Timestamp::from_second(self.unix_seconds()).unwrap_or(self.0))
    }

    pub fn unix_seconds(self) -> i64 {
        self.0.as_second()
    }
}

/// A binary form has two numbers, where jiff would write its text there too.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        if output.is_human_readable() {
            return self.0.serialize(output);
        }
        (self.0.as_second(), self.0.subsec_nanosecond()).serialize(output)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            return Timestamp::deserialize(input).map(Self);
        }
        let (second, nanosecond) = Deserialize::deserialize(input)?;
        Timestamp::new(second, nanosecond).map(Self).map_err(Error::custom)
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(time.try_into().unwrap_or_default())
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.checked_add(duration).unwrap_or(Timestamp::MAX))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.checked_sub(duration).unwrap_or(Timestamp::MIN))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.0)
    }
}
