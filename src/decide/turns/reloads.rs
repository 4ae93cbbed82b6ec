//! Reloads in turn: when this pod may reload, and when it asks for a turn.

use super::{
    queue::{Proposal, Queue},
    record::{Turn, TurnRecord, TurnState},
    reload_trial::ReloadTrial,
    standpoint::TurnContext,
    view::TurnView,
};
use crate::{
    decide::{alarm::Alarm, assessment::Assessment, notices::changes, rule::Hold},
    model::{clock::Time, objects::workload::Workload, source::Source},
    policy::turns::ReloadOrder,
};

/// More turns than this might not fit in the Lease's annotations.
const MOST_AT_ONCE: usize = 100;

pub struct ReloadTurns {
    pub queue: Queue,
    /// Set while this pod has a turn.
    trial: Option<ReloadTrial>,
    /// Since when the workload has been as Ready as it was before the reloads that failed.
    recovered_since: Option<Time>,
}

impl ReloadTurns {
    pub fn new(lease: String) -> Self {
        Self { queue: Queue::new(lease), trial: None, recovered_since: None }
    }

    /// `assessment` says what the pod would do if it had its turn.
    pub fn step(
        &mut self,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> (TurnView, Option<Proposal>) {
        let mut view = self.queue.view();
        let Some(record) = self.queue.record().cloned() else {
            return (TurnView { hold: Some(Hold::Turn), ..view }, None);
        };
        let record = self.without_abandoned_turns(record, from, assessment, alarm);
        view.failed = record.turns.iter().find(|turn| turn.failure().is_some()).cloned();
        view.own = record.turn_of(&from.known.pod.metadata.uid).cloned();
        self.trial.take_if(|trial| view.own.as_ref().is_none_or(|own| own.number != trial.number));

        let Some(own) = &view.own else {
            view.hold = hold_without_a_turn(&record, from, assessment);
            if let Some(proposal) = self.take_over(&record, from, assessment, alarm) {
                return (view, Some(proposal));
            }
            let wants_a_turn = view.hold.is_some() && !assessment.decision.reloads.is_empty();
            return (view, wants_a_turn.then(|| take(record, from, assessment)).flatten());
        };
        let trial = self.trial.get_or_insert_with(|| ReloadTrial::new(own, from, assessment));
        view.hold = (!trial.may_reload(own, from, assessment)).then_some(Hold::Turn);
        let proposal = trial.step(own, record, &self.queue, from, assessment, alarm);
        (view, proposal)
    }

    /// A pod that has replaced a failed one, and is not Ready with the same config, takes over the failure. So a further
    /// edit goes to it first, and costs no healthy replica.
    fn take_over(
        &self,
        record: &TurnRecord,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> Option<Proposal> {
        let pod = from.known.pod;
        if pod.is_ready() || pod.metadata.deletion_timestamp.is_some() || !assessment.work.changes.is_empty() {
            return None;
        }
        let mut failed = record.turns.iter().filter(|turn| turn.failure().is_some());
        let abandoned =
            failed.find(|turn| turn.checksum == assessment.checksum && self.queue.is_silent(turn, alarm))?;
        let turn = Turn {
            uid: pod.metadata.uid.clone(),
            holder: format!("pod/{}", pod.metadata.name),
            state: TurnState::Failed("it started with that config, and is not Ready".to_owned()),
            ..abandoned.clone()
        };
        let rivals = from.workload().map_or(1, Workload::replicas);
        Some(Proposal { record: record.clone().without(&abandoned.uid).with_new(turn), rivals, precondition: None })
    }

    /// A silent holder loses its turn. If it had failed, the config may still be bad, so there must be a sign that it
    /// is not: a further edit, or a Ready pod in the holder's place. A scale-down is none, though it leaves all pods Ready.
    fn without_abandoned_turns(
        &mut self,
        mut record: TurnRecord,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> TurnRecord {
        let ready_before = record.turns.iter().filter(|turn| turn.failure().is_some()).map(|turn| turn.ready).max();
        let is_as_ready = ready_before.is_some_and(|before| ready_replicas(from) >= before);
        self.recovered_since = is_as_ready.then(|| self.recovered_since.unwrap_or(alarm.now));
        let has_recovered = self.recovered_since.is_some_and(|since| alarm.is_due(since + from.settle()));
        record.turns.retain(|turn| {
            let is_still_feared = turn.failure().is_some() && turn.checksum == assessment.checksum && !has_recovered;
            turn.uid == from.known.pod.metadata.uid || is_still_feared || !self.queue.is_silent(turn, alarm)
        });
        record
    }
}

/// A pod that is not Ready has no traffic to lose, and the change may be its cure. So it needs no turn, unless another
/// pod is trying that very change or has failed on it.
fn hold_without_a_turn(record: &TurnRecord, from: TurnContext<'_>, assessment: &Assessment) -> Option<Hold> {
    // The checksum does not cover paths, so for those it does not show that the change is the same.
    let is_comparable = !assessment.work.changes.keys().any(Source::is_path);
    let mut on_this_change = record.turns.iter().filter(|turn| turn.checksum == assessment.checksum).peekable();
    let is_on_trial = on_this_change.peek().is_some() && is_comparable;
    let is_proven = record.proven.as_ref() == Some(&assessment.checksum) && is_comparable && !is_on_trial;
    if is_proven && from.reload_order() == Some(ReloadOrder::OneFirst) {
        return None;
    }
    if !from.known.pod.is_ready() && !is_on_trial {
        return None;
    }
    Some(if on_this_change.any(|turn| turn.failure().is_some()) { Hold::Halted } else { Hold::Turn })
}

/// `None` if this pod may not have a turn now.
fn take(record: TurnRecord, from: TurnContext<'_>, assessment: &Assessment) -> Option<Proposal> {
    let (pod, work) = (from.known.pod, &assessment.work);
    let replicas = from.workload().map_or(1, Workload::replicas);
    let at_once = from.reload_order()?.at_once(replicas).min(MOST_AT_ONCE);
    let has_room = record.turns.len() < at_once && record.turns.iter().all(|turn| turn.state == TurnState::Trying);
    if !has_room || !pod.is_ready() {
        return None;
    }
    let turn = Turn {
        uid: pod.metadata.uid.clone(),
        holder: format!("pod/{}", pod.metadata.name),
        checksum: assessment.checksum.clone(),
        changes: changes::describe(&work.changes, &work.authors),
        ready: ready_replicas(from).min(replicas),
        ..Turn::default()
    };
    Some(Proposal { record: record.with_new(turn), rivals: replicas, precondition: None })
}

fn ready_replicas(from: TurnContext<'_>) -> u32 {
    from.workload().map_or(0, |workload| workload.status.ready_replicas)
}
