//! The turn of this pod's workload: it rolls, and then has to stay Ready.
//!
//! The pod that took the turn does not outlive it. So every replica, old or new, assesses the turn by the workload's
//! status, and whichever is first writes the result.

use std::time::Duration;

use super::{
    probation::{HolderHealth, Move, Probation},
    queue::{Proposal, Queue},
    record::{Turn, TurnRecord, TurnState},
    standpoint::TurnContext,
};
use crate::{
    decide::{
        alarm::Alarm,
        assessment::{Assessment, Stall},
        outcome::{Failure, Job, Precondition},
        rule::{Hold, PodStanding},
    },
    model::{clock::Time, objects::workload::Workload},
};

/// A replica that needs no rollout leaves the others this long to start one.
const TIME_TO_PATCH: Duration = Duration::from_secs(10);

pub struct RolloutTrial {
    /// Of the turn.
    pub number: u64,
    began: Time,
    probation: Probation,
    /// The generation of the workload whose rollout was seen complete.
    completed: Option<i64>,
}

impl RolloutTrial {
    pub fn new(turn: &Turn, now: Time) -> Self {
        Self { number: turn.number, began: now, probation: Probation::default(), completed: None }
    }

    /// A further edit may be the cure for a rollout that is stuck. After one that is complete, it queues again.
    pub fn may_roll(turn: &Turn, workload: &Workload) -> bool {
        turn.state != TurnState::Trying || !has_rolled(turn, workload) || !workload.is_rolled_out()
    }

    pub fn step(
        &mut self,
        turn: &Turn,
        record: TurnRecord,
        queue: &Queue,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> Option<Proposal> {
        let (name, workload) = (from.known.owner_chain.followed()?, from.workload()?);
        // An old pod may watch other sources, so its checksum says nothing.
        let is_a_further_edit = assessment.standing == PodStanding::Current && turn.checksum != assessment.checksum;
        let next = if workload.replicas() == 0 {
            Move::Release
        } else if turn.failure().is_some() && (is_a_further_edit || has_rolled(turn, workload)) {
            Move::Retry
        } else {
            let health = self.health(turn, workload, from, assessment, alarm);
            self.probation.next_move(turn, health, queue, alarm)?
        };

        let mut turn = turn.clone();
        if matches!(next, Move::Fail(_) | Move::Retry) {
            turn.checksum.clone_from(&assessment.checksum);
        }
        if matches!(next, Move::Fail(_)) {
            turn.template = Some(workload.rollout_mark());
        }
        let is_still_ready = Precondition::WorkloadVersion(name.clone(), workload.metadata.resource_version.clone());
        let precondition = (next == Move::Release).then_some(is_still_ready);
        Some(Proposal { record: next.apply(record, turn), rivals: workload.replicas(), precondition })
    }

    fn health(
        &mut self,
        turn: &Turn,
        workload: &Workload,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> HolderHealth {
        let broken = |cause: &str| HolderHealth::Broken(cause.to_owned());
        if assessment.decision.is_held_by(Hold::Undone) {
            return broken("its rollout was undone");
        }
        let patch_failure = from.acting.setback(&Job::Roll).map(|setback| &setback.failure);
        if matches!(patch_failure, Some(Failure::Refused(_) | Failure::Denied(_))) {
            return broken("the patch that starts its rollout was refused");
        }
        if from.is_evicting || (assessment.decision.roll && Self::may_roll(turn, workload)) {
            return HolderHealth::Busy;
        }
        if has_rolled(turn, workload) {
            if workload.is_rolled_out() {
                self.completed = Some(workload.metadata.generation);
                return HolderHealth::Well(from.settle());
            }
            if let Some(cause) = self.sign_of_failure(workload, from, assessment) {
                return broken(cause);
            }
        } else if turn.state == TurnState::Trying || workload.is_rolled_out() {
            return HolderHealth::Well(from.settle().max(TIME_TO_PATCH));
        }
        let still_since = from.progress.still_since().max(Some(self.began)).unwrap_or(self.began);
        if alarm.is_due(workload.overdue_at(still_since, from.progress.deadline)) {
            return broken("not all of its pods have become Ready");
        }
        HolderHealth::Busy
    }

    /// For a rollout that has begun and is not complete.
    fn sign_of_failure(
        &self,
        workload: &Workload,
        from: TurnContext<'_>,
        assessment: &Assessment,
    ) -> Option<&'static str> {
        let is_crashing = assessment.standing == PodStanding::Current && from.known.pod.is_crashing();
        match assessment.stall {
            Some(Stall::NoProgress | Stall::UnreadyPod) => Some("its rollout has stopped making progress"),
            Some(Stall::OnDelete) => Some("it updates OnDelete, and its old pods have not been deleted"),
            _ if workload.status.abort => Some("its canary was aborted"),
            _ if is_crashing => Some("a new pod keeps crashing"),
            _ if workload.spec.paused => Some("it was paused during its rollout"),
            _ if self.completed == Some(workload.metadata.generation) => Some("a new pod did not stay Ready"),
            _ => None,
        }
    }
}

fn has_rolled(turn: &Turn, workload: &Workload) -> bool {
    turn.template != Some(workload.rollout_mark())
}
