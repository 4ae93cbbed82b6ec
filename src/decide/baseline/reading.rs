//! The two kinds of entry in a timeline: a state that was seen, and a time in which the sidecar was not looking.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::span::{Arrival, ReadTime, Span};
use crate::model::{
    clock::{MAX_SKEW, Time},
    snapshot::{Entry, Snapshot},
};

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
    pub fn absorb(&mut self, later: Self) {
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
