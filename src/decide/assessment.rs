//! What one step concluded about a pod. Commands, notices and `reroll plan` are all made from this.

use serde::{Deserialize, Serialize};

use super::{
    dependency::Awaited,
    dependents::ledger::KeySet,
    gate::GateResult,
    missing::Missing,
    outcome::{Failure, Reversal},
    pending::Pending,
    restart_loop::Streak,
    rule::{Decision, Hold, PodStanding},
    turns::view::TurnView,
    work::Work,
};
use crate::model::{clock::Time, digest::Digest, source::Source};

#[derive(Debug)]
pub struct Assessment {
    pub standing: PodStanding,
    /// Of the live config.
    pub checksum: String,
    /// Like the checksum, but it covers paths too, and only this pod can make it.
    pub fingerprint: Digest,
    pub work: Work,
    /// `None` if the pod is not stale.
    pub pending: Option<Pending>,
    pub missing: Vec<Missing>,
    /// The changed sources that were immutable, so that the kubelet may give a new pod their old content.
    pub cached: Vec<Source>,
    /// `None` if the policy has no gate.
    pub gate: Option<GateResult>,
    /// Set if a rollout must wait for the policy's dependency.
    pub awaited: Option<Awaited>,
    pub decision: Decision,
    /// The place that a rollout now would have in a run of quick ones.
    pub streak: Streak,
    /// How many rollouts for this same change have left the pod in place.
    pub tries: u32,
    /// `None` if the dependents have been refreshed for the live config, or there are none.
    pub refresh: Option<OwedRefresh>,
    /// Set if the rollout that would replace this pod should be taken back.
    pub revert: Option<Revert>,
    pub stall: Option<Stall>,
    /// The pod has never been Ready, or has been in a crash loop since its start.
    pub has_never_worked: bool,
    /// When to evict this pod, since its StatefulSet will not replace it.
    pub self_eviction: Option<Time>,
    /// `None` if the replicas take no turns to reload.
    pub reload_turns: Option<TurnView>,
    /// `None` without `reroll/group`.
    pub group_turns: Option<TurnView>,
}

/// Why a rollout does not go on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stall {
    /// The workload replaces a pod only when someone deletes it.
    OnDelete,
    /// The pod is below this partition.
    Partition(u32),
    /// A StatefulSet replaces no pod while this one is not Ready.
    UnreadyPod,
    /// No pod has been updated or become Ready for too long.
    NoProgress,
    /// The rollout created this pod, and it keeps crashing.
    Crashing,
}

/// The patch that takes a rollout back.
#[derive(Debug)]
pub struct Revert {
    pub reversal: Reversal,
    /// When the debounce is over and the window is open.
    pub due: Time,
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
