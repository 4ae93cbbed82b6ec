//! The turn of this pod: it reloads, and then has to stay Ready.

use std::time::Duration;

use super::{
    probation::{HolderHealth, Move, Probation},
    queue::{Proposal, Queue},
    record::{Turn, TurnRecord, TurnState},
    standpoint::TurnContext,
};
use crate::{
    decide::{acting::Setback, alarm::Alarm, assessment::Assessment, notices::changes, outcome::Precondition},
    model::{clock::Time, digest::Digest, wording},
};

/// A pod that has failed gets this long to become Ready with a further edit, or `reroll/settle` if that is longer.
const RECOVERY: Duration = Duration::from_secs(30);
/// In bytes.
const ROOM_FOR_THE_CAUSE: usize = 200;

pub struct ReloadTrial {
    /// Of the turn.
    pub number: u64,
    probation: Probation,
    tried: TriedConfig,
    has_reloaded: bool,
    /// When the pod last had a reload to do, and how often its containers had restarted by then.
    busy_at: Time,
    restarts: u32,
    /// Whether it is expected to be Ready by now.
    was_ready: bool,
    /// It was sent a signal that ends a program, and no container has restarted since.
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
        let changes = changes::describe(&assessment.work.changes, &assessment.work.authors);
        let changes = if changes.is_empty() { earlier.to_owned() } else { changes };
        Self { checksum: assessment.checksum.clone(), fingerprint: assessment.fingerprint, changes }
    }

    fn noted_in(&self, turn: &Turn) -> Turn {
        Turn { checksum: self.checksum.clone(), changes: self.changes.clone(), ..turn.clone() }
    }
}

impl ReloadTrial {
    pub fn new(turn: &Turn, from: TurnContext<'_>, assessment: &Assessment) -> Self {
        let (checksum, changes) = (turn.checksum.clone(), turn.changes.clone());
        Self {
            number: turn.number,
            probation: Probation::default(),
            tried: TriedConfig { checksum, fingerprint: assessment.fingerprint, changes },
            has_reloaded: false,
            busy_at: from.known.now,
            restarts: from.known.pod.restarts(),
            awaits_a_restart: false,
            was_ready: turn.state == TurnState::Trying,
        }
    }

    /// A turn is for one change, or frequent edits would keep it from ever ending. A pod that has failed gets them all.
    pub fn may_reload(&self, turn: &Turn, from: TurnContext<'_>, assessment: &Assessment) -> bool {
        let is_this_turns_change = !self.has_reloaded || self.tried.fingerprint == assessment.fingerprint;
        is_this_turns_change || turn.state != TurnState::Trying || from.is_the_only_replica()
    }

    pub fn step(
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
        if reloads_now || is_yet_to_recover {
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
