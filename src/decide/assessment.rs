//! What one step concluded about a pod. Commands, notices and `reroll plan` are all made from this.

use super::{
    dependency::Awaited,
    dependents::ledger::KeySet,
    gate::GateVerdict,
    missing::Missing,
    outcome::Failure,
    pending::Pending,
    rule::{Decision, Hold, Standing},
    work::Work,
};
use crate::model::{clock::Time, source::Source};

#[derive(Debug)]
pub struct Assessment {
    pub standing: Standing,
    pub work: Work,
    /// `None` if the pod is not stale.
    pub pending: Option<Pending>,
    pub missing: Vec<Missing>,
    /// `None` if the policy has no gate.
    pub gate: Option<GateVerdict>,
    /// Set if a rollout must wait for the policy's dependency.
    pub awaited: Option<Awaited>,
    pub decision: Decision,
    /// The place that a rollout now would have in a run of quick ones, from 1.
    pub streak: u32,
    /// How many rollouts for this same change have left the pod in place.
    pub tries: u32,
    /// `None` if the dependents have been refreshed for the live config, or there are none.
    pub refresh: Option<OwedRefresh>,
}

/// A refresh of the dependents that has not been finished.
#[derive(Debug)]
pub struct OwedRefresh {
    pub since: Time,
    pub source: Source,
    /// The changed keys for which it has not begun.
    pub keys: KeySet,
    /// Why it may not run now.
    pub hold: Option<Hold>,
    pub is_failing: bool,
    /// Set if people should hear of it.
    pub failure: Option<Failure>,
}

impl OwedRefresh {
    /// Whether it ends by itself if nothing holds it. Without the permission it never does, and that has its own Event.
    pub fn is_on_its_way(&self) -> bool {
        !matches!(self.failure, Some(Failure::Denied(_)))
    }
}
