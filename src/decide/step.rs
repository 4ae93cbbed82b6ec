//! What one step of the decision code gives.

use super::{
    assessment::{Assessment, Stall},
    outcome::{EvictionPermit, Order},
    rule::Hold,
};
use crate::model::{
    clock::Time,
    notice::{Notice, Reason},
};

#[derive(Debug, Default)]
pub struct Step {
    /// `None` until the pod, its settings and all its sources have been read.
    pub assessment: Option<Assessment>,
    pub stale_since: Option<Time>,
    pub orders: Vec<Order>,
    pub eviction: Option<EvictionPermit>,
    /// All that holds now. The same notice comes again at each step for as long as it does.
    pub notices: Vec<Notice>,
    /// Commands that failed as they had before. That counts in the metrics, and needs no second notice.
    pub failed_again: Vec<Reason>,
    /// When to step again if nothing is observed before.
    pub wake: Option<Time>,
}

impl Step {
    /// Whether the baseline is taken, so that the application may start.
    pub fn is_settled(&self) -> bool {
        self.assessment.is_some()
    }

    /// Whether the workload's rollout cannot be started, or has stopped, because of a fault.
    pub fn rollout_has_failed(&self) -> bool {
        let stall = self.assessment.as_ref().and_then(|assessment| assessment.stall);
        stall == Some(Stall::UnreadyPod) || self.notices.iter().any(|notice| notice.reason == Reason::RolloutFailed)
    }

    /// The most important reason for which a change waits.
    pub fn hold(&self) -> Option<Hold> {
        let assessment = self.assessment.as_ref()?;
        if assessment.pending.is_some() {
            return Some(assessment.decision.holds.first()?.hold);
        }
        let refresh = assessment.refresh.as_ref().filter(|refresh| refresh.is_on_its_way())?;
        Some(refresh.hold.unwrap_or(Hold::Refreshing))
    }
}
