//! What a pod knows when it looks at a Lease.

use std::time::Duration;

use crate::{
    decide::{acting::Acting, assess::Known, progress::RolloutProgress},
    model::objects::workload::Workload,
    policy::turns::ReloadOrder,
};

#[derive(Clone, Copy)]
pub struct TurnContext<'a> {
    pub known: Known<'a>,
    pub acting: &'a Acting,
    pub progress: &'a RolloutProgress,
    /// The controller is evicting the workload's stale pods.
    pub is_evicting: bool,
}

impl<'a> TurnContext<'a> {
    pub(super) fn workload(self) -> Option<&'a Workload> {
        self.known.owner_chain.workload().map(|(_, workload)| workload)
    }

    pub(super) fn reload_order(self) -> Option<ReloadOrder> {
        self.known.in_force.policy.reload_order()
    }

    /// Whether there is no other replica that a bad config could be kept from.
    pub(super) fn is_the_only_replica(self) -> bool {
        self.workload().is_none_or(|workload| workload.replicas() <= 1)
    }

    pub(super) fn settle(self) -> Duration {
        self.known.in_force.policy.settings.turns.settle
    }
}
