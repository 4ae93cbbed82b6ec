//! What a pod knows of earlier rollouts of its workload.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{clock::Time, last_change::LastChange, objects::pod::Pod};

/// A pod created this soon after a rollout is taken to come from it.
const ROLLOUT_LENGTH: Duration = Duration::from_mins(10);

/// A rollout time further ahead than this was not written by a working clock, and would hold rollouts until then.
pub const FAR_FUTURE: Duration = Duration::from_mins(1);

/// Rollouts for one checksum, by any replica, that left this pod in place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    pub checksum: String,
    pub count: u32,
    pub at: Time,
}

impl Tried {
    /// Counts one more rollout. The count starts again if the checksum is a new one.
    pub fn after(earlier: Option<&Self>, checksum: String, at: Time) -> Self {
        let count = earlier.filter(|earlier| earlier.checksum == checksum).map_or(0, |earlier| earlier.count);
        Self { checksum, count: count.saturating_add(1), at }
    }
}

/// A patch that was sent. If its reply is lost, the template shows whether it landed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub last_change: String,
    /// For the Event, once it has landed.
    pub message: String,
}

/// The time of the last rollout that the pod's template had seen.
pub fn inherited(pod: &Pod) -> Option<Time> {
    LastChange::of(&pod.metadata.annotations).map(|change| change.time)
}

/// The rollout that created the pod, if one did.
pub fn creator(pod: &Pod) -> Option<LastChange> {
    LastChange::of(&pod.metadata.annotations).filter(|change| pod.created() <= change.time + ROLLOUT_LENGTH)
}
