//! What one step concluded about a pod. Commands, notices and `reroll plan` are all made from this.

use super::{
    dependency::Awaited,
    gate::GateVerdict,
    missing::Missing,
    pending::Pending,
    rule::{Decision, Standing},
    work::Work,
};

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
}
