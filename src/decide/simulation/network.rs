//! What is wrong between one pod and the API server.

use std::time::Duration;

use super::scenario::SourceId;
use crate::model::clock::Time;

/// What the sidecar reads from the API server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Object {
    Pod,
    Origin,
    Workload,
    Source(SourceId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// The Role does not allow reading the object.
    Denied,
    /// Every request fails.
    Broken,
    /// An open watch delivers nothing and reports no error. Other requests work.
    Frozen,
    /// An open watch delivers each write this much later. Other requests work.
    Lagging(Duration),
}

#[derive(Default)]
pub struct Network {
    outages: Vec<(Object, Outage, Time)>,
}

impl Network {
    pub fn disturb(&mut self, object: Object, outage: Outage, until: Time) {
        self.outages.retain(|(other, ..)| *other != object);
        self.outages.push((object, outage, until));
    }

    pub fn tick(&mut self, now: Time) {
        self.outages.retain(|(.., until)| now < *until);
    }

    pub fn outage(&self, object: Object) -> Option<Outage> {
        self.outages.iter().find(|(other, ..)| *other == object).map(|(_, outage, _)| *outage)
    }

    pub fn can_get(&self, object: Object) -> bool {
        !matches!(self.outage(object), Some(Outage::Denied | Outage::Broken))
    }

    pub fn is_healthy(&self) -> bool {
        self.outages.is_empty()
    }
}
