//! The ways in which a stale pod is replaced, and which pods may ask for each.

use super::{
    rollouts::{self, FAR_FUTURE},
    rule::PodStanding,
};
use crate::{
    model::{
        clock::Time,
        last_change::LastChange,
        objects::{
            pod::Pod,
            workload::{Workload, WorkloadKind},
        },
    },
    policy::{action::Action, annotations::CHECKSUM},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    /// A patch of the pod template.
    Template,
    /// An Argo Rollout's `restartAt`.
    Restart,
    Eviction,
}

impl Delivery {
    pub fn of(action: &Action, kind: Option<WorkloadKind>) -> Self {
        match action {
            Action::Evict => Self::Eviction,
            Action::Restart if kind == Some(WorkloadKind::Rollout) => Self::Restart,
            _ => Self::Template,
        }
    }
}

/// One pod, and what is live.
pub struct DeliveryFacts<'a> {
    pub pod: &'a Pod,
    pub workload: Option<&'a Workload>,
    pub checksum: &'a str,
    pub now: Time,
}

impl DeliveryFacts<'_> {
    /// A pod counts as current if it may ask for its replacement, and as old if that is on its way already.
    pub fn standing(&self, delivery: Delivery, by_template: PodStanding) -> PodStanding {
        let current_if = |may_ask| if may_ask { PodStanding::Current } else { PodStanding::Old };
        match (delivery, by_template, self.workload) {
            (Delivery::Eviction, PodStanding::Unrollable, _) if would_be_recreated(self.pod) => PodStanding::Current,
            (Delivery::Eviction, PodStanding::Old, Some(workload)) => {
                current_if(workload.status.abort || workload.leaves_behind(&self.pod.metadata.name))
            }
            (Delivery::Restart, PodStanding::Current | PodStanding::Old, Some(workload)) => {
                let ordered = workload.spec.restart_at.filter(|time| *time <= self.now + FAR_FUTURE);
                current_if(ordered <= Some(self.pod.created()))
            }
            (Delivery::Template, PodStanding::Current | PodStanding::Old, Some(workload)) if workload.status.abort => {
                current_if(self.may_start_another_canary(workload))
            }
            _ => by_template,
        }
    }

    /// An aborted canary has no pods left to deliver its fix, so the stable ones do. They never bring back the config
    /// that failed, nor a canary that someone else began.
    fn may_start_another_canary(&self, workload: &Workload) -> bool {
        let template = workload.template();
        let stamped = LastChange::of(&template.metadata.annotations).map(|change| change.time);
        let has_the_same_images = template.spec.all_containers().all(|theirs| {
            self.pod.spec.all_containers().any(|ours| ours.name == theirs.name && ours.image == theirs.image)
        });
        let has_failed = template.metadata.annotations.get(CHECKSUM).is_some_and(|failed| failed == self.checksum);
        stamped > rollouts::inherited(self.pod) && has_the_same_images && !has_failed
    }
}

/// A Job would count the eviction as a failure, and a static pod's owner is its node.
fn would_be_recreated(pod: &Pod) -> bool {
    let is_final = |api_version: &str, kind: &str| matches!((api_version, kind), ("batch/v1", "Job") | ("v1", "Node"));
    pod.metadata.controller().is_some_and(|owner| !is_final(&owner.api_version, &owner.kind))
}
