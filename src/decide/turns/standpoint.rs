//! What a pod knows when it looks at a Lease.

use std::time::Duration;

use crate::{
    decide::{acting::Acting, assess::Known, progress::Progress},
    model::objects::workload::Workload,
};

#[derive(Clone, Copy)]
pub struct Standpoint<'a> {
    pub known: Known<'a>,
    pub acting: &'a Acting,
    pub progress: &'a Progress,
    /// The controller is evicting the workload's stale pods.
    pub is_evicting: bool,
}

impl<'a> Standpoint<'a> {
    pub(super) fn workload(self) -> Option<&'a Workload> {
        self.known.surroundings.workload().map(|(_, workload)| workload)
    }

    pub(super) fn settle(self) -> Duration {
        self.known.in_force.policy.settings.turns.settle
    }
}
