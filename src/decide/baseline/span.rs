//! Stretches of time, and the order of things that the API server reports.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::clock::Time;

/// Two watches can deliver what happened at nearly the same time in either order.
const WATCH_JITTER: Duration = Duration::from_millis(250);

/// From `from`, up to but not including `to`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub from: Time,
    pub to: Time,
}

impl Span {
    pub fn instant(time: Time) -> Self {
        Self { from: time, to: time + Duration::from_nanos(1) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.from < other.to && other.from < self.to
    }
}

/// When the sidecar heard of a write, and that write's resource version.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub time: Time,
    pub version: u64,
}

impl Arrival {
    /// `None` if the version is no number.
    pub fn new(time: Time, version: &str) -> Option<Self> {
        Some(Self { time, version: version.parse().ok()? })
    }

    /// Resource versions count the writes to one etcd, so they give an order that needs no clock. A cluster may keep
    /// pods in an etcd of their own, though, so the order of arrival must agree.
    pub fn is_after(self, other: Self) -> bool {
        self.version > other.version && self.time + WATCH_JITTER >= other.time
    }
}

/// The time within which a container read its config.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReadTime {
    pub span: Span,
    /// The pod status that first showed the container running. What was written after it came too late.
    pub shown: Option<Arrival>,
}

impl From<Span> for ReadTime {
    fn from(span: Span) -> Self {
        Self { span, shown: None }
    }
}
