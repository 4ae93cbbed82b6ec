//! `reroll/group`: when this pod's workload may roll, and when it asks for the turn. In its turn it rolls, and then has
//! to stay Ready.
//!
//! The pod that took the turn does not outlive it. So every replica, old or new, assesses the turn by the workload's
//! status, and whichever is first writes the result.

use std::time::Duration;

use super::{
    TurnContext, TurnView,
    queue::{HolderHealth, Move, Probation, Proposal, Queue},
    record::{Turn, TurnRecord, TurnState},
};
use crate::{
    decide::{
        assessment::{Assessment, Stall},
        hold::Hold,
        output::{Alarm, Failure, Job, Precondition},
        rule::PodStanding,
    },
    model::clock::Time,
    workload::{Progress, Workload},
};

/// A sidecar does not know how large its group is. It waits as if it had at least this many rivals.
const FEWEST_RIVALS: u32 = 8;
/// Long enough for two looks at a silent holder's pods. One look could fall between an old pod and its successor.
const TWO_LOOKS: Duration = Duration::from_secs(5);

pub struct GroupTurns {
    pub queue: Queue,
    /// Set while this pod's workload has the turn.
    trial: Option<RolloutTrial>,
    /// Set while this pod waits for a holder that is silent.
    pub inquiry: Option<Inquiry>,
}

/// A workload has no sidecar to speak for it while its only pod is being replaced. So silence alone does not end its
/// turn: those that wait look at its pods.
pub struct Inquiry {
    pub selector: String,
    /// Since when it has had no pod that is not Ready.
    ready_since: Option<Time>,
}

impl GroupTurns {
    pub fn new(lease: String) -> Self {
        Self { queue: Queue::new(lease), trial: None, inquiry: None }
    }

    pub fn observe_pods(&mut self, selector: &str, are_ready: bool, now: Time) {
        if let Some(inquiry) = self.inquiry.as_mut().filter(|inquiry| inquiry.selector == selector) {
            inquiry.ready_since = are_ready.then(|| inquiry.ready_since.unwrap_or(now));
        }
    }

    /// `assessment` says what the pod would do if its workload had the turn.
    pub fn step(
        &mut self,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> (TurnView, Option<Proposal>) {
        let mut view = TurnView { hold: Some(Hold::Group), ..self.queue.view() };
        let inquiry = self.inquiry.take();
        let (Some(record), Some(workload)) = (self.queue.record().cloned(), from.known.owner_chain.workload()) else {
            return (view, None);
        };
        view.own = record.turn_of(&workload.metadata.uid).cloned();
        self.trial.take_if(|trial| view.own.as_ref().is_none_or(|own| own.number != trial.number));
        if let Some(own) = &view.own {
            let trial = self.trial.get_or_insert_with(|| RolloutTrial::new(own, alarm.now));
            view.hold.take_if(|_| RolloutTrial::may_roll(own, workload, alarm.now));
            view.failed = Some(own.clone()).filter(|own| own.failure().is_some());
            let proposal = trial.step(own, record, &self.queue, from, assessment, alarm);
            return (view, proposal);
        }

        let wants_the_turn = assessment.due.roll;
        view.ahead = record.turns.first().cloned();
        if let Some(silent) = view.ahead.take_if(|turn| self.queue.is_silent(turn, alarm))
            && wants_the_turn
        {
            view.ahead = self.inquire(silent, inquiry, from, alarm);
        }
        view.failed = view.ahead.clone().filter(|turn| turn.failure().is_some());
        if view.failed.is_some() {
            view.hold = Some(Hold::GroupHalted);
        }
        let takes_the_turn = wants_the_turn && view.ahead.is_none();
        (view, takes_the_turn.then(|| take(record, workload, assessment)))
    }

    /// What is to be made of a silent holder's turn. `None` once its pods are Ready or gone.
    fn inquire(
        &mut self,
        turn: Turn,
        earlier: Option<Inquiry>,
        from: TurnContext<'_>,
        alarm: &mut Alarm,
    ) -> Option<Turn> {
        let ready_since = earlier.filter(|it| it.selector == turn.selector).and_then(|it| it.ready_since);
        self.inquiry = Some(Inquiry { selector: turn.selector.clone(), ready_since });
        if let Some(since) = ready_since {
            return (!alarm.is_due(since + from.settle().max(TWO_LOOKS))).then_some(turn);
        }
        if turn.failure().is_none() && self.queue.is_unchanged_for(&turn, from.progress.deadline, alarm) {
            let cause = "its sidecars are silent, and its pods have not become Ready".to_owned();
            return Some(Turn { state: TurnState::Failed(cause), ..turn });
        }
        Some(turn)
    }
}

fn take(mut record: TurnRecord, workload: &Workload, assessment: &Assessment) -> Proposal {
    let labels = workload.template().metadata.labels.iter().map(|(name, value)| format!("{name}={value}"));
    let turn = Turn {
        uid: workload.metadata.uid.clone(),
        holder: workload.as_owner().title(),
        checksum: assessment.checksum.clone(),
        template: Some(workload.rollout_mark()),
        // The API server has checked these labels, so none holds a sign that means something in a selector.
        selector: labels.collect::<Vec<_>>().join(","),
        ..Turn::default()
    };
    // A turn that is still on record has been given up.
    record.turns.clear();
    Proposal { record: record.with_new(turn), rivals: workload.replicas().max(FEWEST_RIVALS), precondition: None }
}

/// A replica that needs no rollout leaves the others this long to start one.
const TIME_TO_PATCH: Duration = Duration::from_secs(10);

/// How the turn of this pod's workload is going.
struct RolloutTrial {
    /// Of the turn.
    number: u64,
    began: Time,
    probation: Probation,
    /// The generation of the workload whose rollout was seen complete.
    completed: Option<i64>,
}

impl RolloutTrial {
    fn new(turn: &Turn, now: Time) -> Self {
        Self { number: turn.number, began: now, probation: Probation::default(), completed: None }
    }

    /// A further edit may be the cure for a rollout that is stuck. After one that is complete, it queues again.
    fn may_roll(turn: &Turn, workload: &Workload, now: Time) -> bool {
        turn.state != TurnState::Trying || !has_rolled(turn, workload) || !workload.is_complete(now)
    }

    fn step(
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
        if assessment.due.was_undone() {
            return broken("its rollout was undone");
        }
        let patch_failure = from.acting.setback(&Job::Roll).map(|setback| &setback.failure);
        if matches!(patch_failure, Some(Failure::Refused(_) | Failure::Denied(_))) {
            return broken("the patch that starts its rollout was refused");
        }
        if from.is_evicting || (assessment.due.roll && Self::may_roll(turn, workload, alarm.now)) {
            return HolderHealth::Busy;
        }
        if has_rolled(turn, workload) {
            if workload.is_complete(alarm.now) {
                self.completed = Some(workload.metadata.generation);
                return HolderHealth::Well(from.settle());
            }
            if let Some(cause) = self.sign_of_failure(workload, from, assessment) {
                return broken(cause);
            }
        } else if turn.state == TurnState::Trying || workload.is_complete(alarm.now) {
            return HolderHealth::Well(from.settle().max(TIME_TO_PATCH));
        }
        let still_since = from.progress.still_since().max(Some(self.began)).unwrap_or(self.began);
        let has_a_deadline = workload.progress(alarm.now) != Progress::AtAGate;
        if has_a_deadline && alarm.is_due(workload.overdue_at(still_since, from.progress.deadline)) {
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
