//! Reloads in turn: when this pod may reload, and when it asks for a turn. In its turn it reloads, and then has to stay
//! Ready.

use std::time::Duration;

use super::{
    TurnContext, TurnView,
    queue::{HolderHealth, Move, Probation, Proposal, Queue},
    record::{Turn, TurnRecord, TurnState},
};
use crate::{
    decide::{
        assessment::Assessment,
        hold::Hold,
        notices,
        orders::Setback,
        output::{Alarm, Precondition},
    },
    model::{clock::Time, digest::Digest, pod::Pod, source::Source, wording},
    policy::turns::ReloadOrder,
    workload::Workload,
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
        changes: notices::describe_work(work),
        ready: ready_replicas(from).min(replicas),
        ..Turn::default()
    };
    Some(Proposal { record: record.with_new(turn), rivals: replicas, precondition: None })
}

fn ready_replicas(from: TurnContext<'_>) -> u32 {
    from.workload().map_or(0, |workload| workload.status.ready_replicas)
}

/// A pod that has failed gets this long to become Ready with a further edit, or `reroll/settle` if that is longer.
const RECOVERY: Duration = Duration::from_secs(30);
/// In bytes.
const ROOM_FOR_THE_CAUSE: usize = 200;

/// How the turn of this pod is going.
struct ReloadTrial {
    /// Of the turn.
    number: u64,
    probation: Probation,
    tried: TriedConfig,
    has_reloaded: bool,
    /// When the pod last had a reload to do, and how often its containers had restarted by then.
    busy_at: Time,
    restarts: u32,
    /// Whether it is expected to be Ready by now.
    was_ready: bool,
    /// It was sent a signal that ends a program, or was down when a further edit came. No container has restarted since.
    awaits_a_restart: bool,
}

/// The config that the pod last reloaded in this turn, or else the one that the turn is for.
struct TriedConfig {
    checksum: String,
    fingerprint: Digest,
    changes: String,
}

impl TriedConfig {
    /// A pod whose container is down has no changes of its own to name, so `earlier` stands in.
    fn live(assessment: &Assessment, earlier: &str) -> Self {
        let changes = notices::describe_work(&assessment.work);
        let changes = if changes.is_empty() { earlier.to_owned() } else { changes };
        Self { checksum: assessment.checksum.clone(), fingerprint: assessment.fingerprint, changes }
    }

    fn noted_in(&self, turn: &Turn) -> Turn {
        Turn { checksum: self.checksum.clone(), changes: self.changes.clone(), ..turn.clone() }
    }
}

/// Whether a container waits to be started again after its crashes.
fn is_down(pod: &Pod) -> bool {
    pod.crashed_containers().any(|status| status.state.running.is_none())
}

impl ReloadTrial {
    fn new(turn: &Turn, from: TurnContext<'_>, assessment: &Assessment) -> Self {
        let (checksum, changes) = (turn.checksum.clone(), turn.changes.clone());
        Self {
            number: turn.number,
            probation: Probation::default(),
            tried: TriedConfig { checksum, fingerprint: assessment.fingerprint, changes },
            has_reloaded: false,
            busy_at: from.known.now,
            restarts: from.known.pod.restarts(),
            awaits_a_restart: turn.state == TurnState::Retrying && is_down(from.known.pod),
            was_ready: turn.state == TurnState::Trying,
        }
    }

    /// A turn is for one change, or frequent edits would keep it from ever ending. A pod that has failed gets them all.
    fn may_reload(&self, turn: &Turn, from: TurnContext<'_>, assessment: &Assessment) -> bool {
        let is_this_turns_change = !self.has_reloaded || self.tried.fingerprint == assessment.fingerprint;
        is_this_turns_change || turn.state != TurnState::Trying || from.is_the_only_replica()
    }

    fn step(
        &mut self,
        turn: &Turn,
        mut record: TurnRecord,
        queue: &Queue,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> Option<Proposal> {
        let pod = &from.known.pod.metadata;
        let proposal = |record, precondition| Proposal { record, rivals: 1, precondition };
        if pod.deletion_timestamp.is_some() {
            // A failure stays on record, since the pod's end does not make the config good.
            return turn.failure().is_none().then(|| proposal(record.without(&turn.uid), None));
        }
        let is_a_further_edit =
            turn.checksum != assessment.checksum || self.tried.fingerprint != assessment.fingerprint;
        if turn.failure().is_some() && is_a_further_edit {
            let retried = TriedConfig::live(assessment, &turn.changes).noted_in(turn);
            return Some(proposal(Move::Retry.apply(record, retried), None));
        }
        let health = self.health(turn, from, assessment, alarm);
        let next = self.probation.next_move(turn, health, queue, alarm)?;
        let is_still_ready = Precondition::PodVersion { pod: pod.name.clone(), version: pod.resource_version.clone() };
        let precondition = (next == Move::Release).then_some(is_still_ready);
        let runs_what_it_tried = self.tried.fingerprint == assessment.fingerprint && assessment.work.reloads.is_empty();
        if next == Move::Release && runs_what_it_tried {
            record.proven = Some(assessment.checksum.clone());
        }
        Some(proposal(next.apply(record, self.tried.noted_in(turn)), precondition))
    }

    fn health(
        &mut self,
        turn: &Turn,
        from: TurnContext<'_>,
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> HolderHealth {
        let pod = from.known.pod;
        let has_restarted = std::mem::replace(&mut self.restarts, pod.restarts()) < pod.restarts();
        let reloads_now = !assessment.decision.reloads.is_empty() && self.may_reload(turn, from, assessment);
        if reloads_now {
            self.tried = TriedConfig::live(assessment, &self.tried.changes);
            self.has_reloaded = true;
            self.awaits_a_restart = assessment.work.reloads.values().any(|work| work.reload.ends_the_program());
        }
        if let Some(cause) = from.acting.setbacks().find_map(Setback::programs_refusal) {
            return HolderHealth::Broken(wording::head(&cause, ROOM_FOR_THE_CAUSE).to_owned());
        }
        let is_yet_to_recover = turn.state != TurnState::Trying && !assessment.work.reloads.is_empty();
        if is_yet_to_recover || self.awaits_a_restart {
            self.was_ready = false;
        }
        if has_restarted && std::mem::take(&mut self.awaits_a_restart) {
            // The settle time is for the program that has now started.
            self.busy_at = alarm.now;
            alarm.wake_by(alarm.now);
            return HolderHealth::Busy;
        }
        if self.was_ready && has_restarted {
            return HolderHealth::Broken("one of its containers restarted".to_owned());
        }
        // The kubelet's back-off can last minutes, and the config is not tried before it ends.
        if reloads_now || is_yet_to_recover || (self.awaits_a_restart && is_down(pod)) {
            self.busy_at = alarm.now;
            return HolderHealth::Busy;
        }
        if pod.is_ready() {
            self.was_ready = true;
            return HolderHealth::Well(from.settle());
        }
        if self.was_ready || alarm.is_due(self.busy_at + RECOVERY.max(from.settle())) {
            return HolderHealth::Broken("it is not Ready".to_owned());
        }
        HolderHealth::Busy
    }
}
