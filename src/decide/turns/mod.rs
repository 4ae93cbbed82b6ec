//! Taking turns: the replicas of a workload to reload, and the workloads of a group to roll.
//!
//! Both go the same way. A holder writes its turn on a Lease, acts, stays Ready for `reroll/settle`, and removes its turn.
//! If it fails, it marks the turn, and the others wait until it is well again.
//!
//! [`TurnTaker`] is the entry. It follows the Leases that the settings call for, and says what must wait for a turn.
//!
//! | Part | Question |
//! |---|---|
//! | `record` | What is on the Lease? |
//! | `queue` | Who is silent, what does a holder write next, and when? |
//! | `reloads`, `group` | May it act, or should it ask for a turn? How is its own turn going? |

mod group;
mod queue;
pub mod record;
mod reloads;

use std::{collections::BTreeSet, time::Duration};

use self::{
    group::GroupTurns,
    queue::Queue,
    record::{ObservedLease, Turn},
    reloads::ReloadTurns,
};
use super::{
    assessment::{Assessment, Known},
    hold::Hold,
    input::{Access, Trouble, WatchSubject},
    orders::Acting,
    output::{Alarm, Failure, Order, Outcome},
    rollouts::RolloutProgress,
    sources::WatchHealth,
};
use crate::{
    model::{clock::Time, digest::Digest, meta::Owner},
    policy::{
        Policy,
        turns::{self, ReloadOrder},
    },
    workload::{Workload, WorkloadKind, WorkloadName},
};

#[derive(Default)]
pub struct TurnTaker {
    order: Option<ReloadOrder>,
    reloads: Option<ReloadTurns>,
    group: Option<GroupTurns>,
    pub watch_health: WatchHealth,
    /// Set while the Role does not cover the Lease of replicas that nobody has told to take turns.
    denial: Option<Denial>,
    /// Nothing ever waits.
    pub are_granted: bool,
}

/// Such a Role is from before turns were the default, or was written by hand. Its replicas go on reloading all at once.
struct Denial {
    access: Access,
    /// The fingerprint of the live config at that time. Each new change gets another try.
    config: Option<Digest>,
}

impl TurnTaker {
    /// Without a workload that has pods of its own, there are no turns.
    pub fn follow(&mut self, policy: &Policy, workload: Option<&WorkloadName>) {
        let workload = workload.filter(|it| !self.are_granted && it.kind != WorkloadKind::CronJob);
        self.order = policy.reload_order();
        self.denial.take_if(|_| self.order != Some(ReloadOrder::OneFirst));
        let reloads = self.order.and(workload).map(|it| turns::reload_lease(it.kind, &it.name));
        if reloads.as_ref() != self.reloads.as_ref().map(|reloads| &reloads.queue.lease) {
            self.reloads = reloads.map(ReloadTurns::new);
        }
        let group = workload.and(policy.settings.turns.group.as_deref()).map(turns::group_lease);
        if group.as_ref() != self.group.as_ref().map(|group| &group.queue.lease) {
            self.group = group.map(GroupTurns::new);
        }
        let leases = self.leases();
        self.watch_health.retain(|subject| matches!(subject, WatchSubject::Lease(name) if leases.contains(name)));
    }

    /// The names of the Leases to watch.
    pub fn leases(&self) -> BTreeSet<String> {
        self.queues().map(|queue| queue.lease.clone()).collect()
    }

    pub fn has_read_all(&self) -> bool {
        self.queues().all(|queue| queue.record().is_some())
    }

    fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.reloads
            .iter()
            .filter(|_| self.denial.is_none())
            .map(|it| &it.queue)
            .chain(self.group.iter().map(|it| &it.queue))
    }

    /// The selector of the pods to look at, while the group waits for a holder that is silent.
    pub fn silent_holder(&self) -> Option<String> {
        Some(self.group.as_ref()?.inquiry.as_ref()?.selector.clone())
    }

    pub fn end_the_inquiry(&mut self) {
        if let Some(group) = &mut self.group {
            group.inquiry = None;
        }
    }

    pub fn paces_reloads(&self) -> bool {
        self.reloads.is_some() && self.denial.is_none()
    }

    /// The rule that would let the replicas take turns.
    pub fn missing_access(&self) -> Option<&Access> {
        self.denial.as_ref().map(|denial| &denial.access)
    }

    fn queue(&mut self, lease: &str) -> Option<&mut Queue> {
        let queues = self.reloads.iter_mut().map(|it| &mut it.queue);
        queues.chain(self.group.iter_mut().map(|it| &mut it.queue)).find(|queue| queue.lease == lease)
    }

    pub fn observe_lease(&mut self, name: String, lease: ObservedLease, now: Time) {
        if let Some(queue) = self.queue(&name) {
            queue.observe(lease, now);
            self.watch_health.hear(WatchSubject::Lease(name), now);
        }
    }

    pub fn fail(&mut self, lease: String, trouble: Trouble) {
        let is_unread = self.reloads.as_ref().is_some_and(|it| it.queue.lease == lease && it.queue.record().is_none());
        if let Trouble::Denied(access) = &trouble
            && is_unread
            && self.order == Some(ReloadOrder::OneFirst)
        {
            self.watch_health.recover(&WatchSubject::Lease(lease));
            self.denial.get_or_insert_with(|| Denial { access: access.clone(), config: None });
        } else if let Some(queue) = self.queue(&lease) {
            queue.lose_sight();
            self.watch_health.fail(WatchSubject::Lease(lease), trouble);
        }
    }

    pub fn observe_holder(&mut self, selector: &str, is_ready: bool, now: Time) {
        if let Some(group) = &mut self.group {
            group.observe_pods(selector, is_ready, now);
        }
    }

    pub fn finish(&mut self, lease: &str, outcome: Outcome, acting: &Acting, now: Time) {
        if let Some(queue) = self.queue(lease) {
            queue.finish(outcome, acting, now);
        }
    }

    /// Says whether the rollout must wait for the group, and returns the write that is due.
    pub fn step_group(
        &mut self,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> Option<TurnStep> {
        let group = self.group.as_mut()?;
        let (view, proposal) = group.step(from, assessment, alarm);
        Some((view, group.queue.propose(proposal, lease_owner(from), from.acting, alarm)))
    }

    /// The same for the reloads. It comes second, since a rollout that waits lets the reloads go ahead.
    pub fn step_reloads(
        &mut self,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> Option<TurnStep> {
        self.denial.take_if(|denial| *denial.config.get_or_insert(assessment.fingerprint) != assessment.fingerprint);
        let reloads = self.reloads.as_mut().filter(|_| self.denial.is_none())?;
        let (view, proposal) = reloads.step(from, assessment, alarm);
        Some((view, reloads.queue.propose(proposal, lease_owner(from), from.acting, alarm)))
    }
}

pub type TurnStep = (TurnView, Option<Order>);

/// The workload, or the pod if it has lost its workload.
fn lease_owner(from: TurnContext<'_>) -> Owner {
    let pod = &from.known.pod.metadata;
    match from.known.owner_chain.workload() {
        Some(workload) => workload.as_owner(),
        None => Owner::pod(&pod.name, &pod.uid),
    }
}

/// What a pod knows when it looks at a Lease.
#[derive(Clone, Copy)]
pub struct TurnContext<'a> {
    pub known: Known<'a>,
    pub acting: &'a Acting,
    pub progress: &'a RolloutProgress,
    /// The controller is evicting the workload's stale pods.
    pub is_evicting: bool,
}

impl<'a> TurnContext<'a> {
    pub fn workload(self) -> Option<&'a Workload> {
        self.known.owner_chain.workload()
    }

    pub fn reload_order(self) -> Option<ReloadOrder> {
        self.known.in_force.policy.reload_order()
    }

    /// Whether there is no other replica that a bad config could be kept from.
    pub fn is_the_only_replica(self) -> bool {
        self.workload().is_none_or(|workload| workload.replicas() <= 1)
    }

    pub fn settle(self) -> Duration {
        self.known.in_force.policy.settings.turns.settle
    }
}

/// What one step found on one Lease. Orders, notices and metrics are made from this.
#[derive(Clone, Debug, Default)]
pub struct TurnView {
    pub lease: String,
    /// The turn of this pod, or in a group of its workload.
    pub own: Option<Turn>,
    /// In a group: the turn of another workload.
    pub ahead: Option<Turn>,
    /// A turn that has failed, whoever holds it.
    pub failed: Option<Turn>,
    /// Why the pod may not act now, if it has anything to do.
    pub hold: Option<Hold>,
    /// Why it cannot write to the Lease.
    pub failure: Option<Failure>,
}
