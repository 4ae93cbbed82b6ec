//! From a decision to a command, and from the command's outcome back into the world.

use std::time::Duration;

use super::{
    World, explain,
    input::Access,
    memory::{Attempt, Pending},
    rule::{self, Decision, Hold},
    step::{Step, Verdict},
};
use crate::{
    decide::baseline::timeline::Span,
    model::{
        backoff,
        clock::Time,
        digest::{Digest, Hasher},
        last_change::LastChange,
        notice::{Notice, Reason},
        objects::{Meta, workload::WorkloadKind},
    },
    policy::action::{Action, Reload},
};

/// How long a program gets to begin listening before its silence is reported.
const PATIENCE: Duration = Duration::from_secs(30);
/// Files that have not followed by then never will, as when their source is immutable.
const MAX_TOUCHES: u32 = 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Roll(Patch),
    Reload(Reload),
    /// Touch the pod's own annotations with this value, so that the kubelet refreshes its volumes.
    Sync(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    pub kind: WorkloadKind,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// Whether the template has an annotations map to add to.
    pub annotated: bool,
    pub checksum: String,
    pub last_change: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The workload changed first, most often by another replica's patch.
    Outdated,
    Denied(Access),
    /// The other side answered, and said no.
    Refused(String),
    /// Nothing answered, or it asked for patience: then with the time to wait.
    Unanswered(String, Option<Duration>),
}

#[derive(Default)]
pub struct Acting {
    in_flight: Option<InFlight>,
    /// The decision that the fields below are about, and since when it has stood.
    standing: Option<(Decision, Time)>,
    attempts: u32,
    next_attempt: Option<Time>,
    failure: Option<Notice>,
    /// The failure happened once more since the last step.
    failed_again: bool,
    /// The UID and generation that our patch replaced, until the watch shows the next.
    patched: Option<(String, i64)>,
}

struct InFlight {
    command: Command,
    sent: Time,
    occurrence: Digest,
    changes: String,
}

impl Acting {
    pub fn forget_failures(&mut self) {
        (self.attempts, self.next_attempt, self.failure) = (0, None, None);
    }

    fn fail(&mut self, notice: Notice) {
        self.failed_again = self.failure.as_ref().is_some_and(|earlier| earlier.id == notice.id);
        self.failure = Some(notice);
    }

    pub fn has_patched(&self, workload: &Meta) -> bool {
        self.patched
            .as_ref()
            .is_some_and(|(uid, generation)| *uid == workload.uid && *generation >= workload.generation)
    }
}

impl World {
    pub(super) fn act_on(&mut self, verdict: &Verdict<'_>, step: &mut Step, now: Time) {
        let Verdict { decision, difference, policy, .. } = *verdict;
        if self.acting.standing.is_none_or(|(standing, _)| standing != decision) {
            self.acting.standing = None;
            self.acting.forget_failures();
        }
        let since = self.acting.standing.get_or_insert((decision, now)).1;
        step.notices.extend(self.acting.failure.clone());
        let failed_again = std::mem::take(&mut self.acting.failed_again);
        step.failed_again = self.acting.failure.as_ref().filter(|_| failed_again).map(|notice| notice.reason);
        let syncs = policy.settings.fast_sync
            && decision == Decision::Hold(Hold::Files, None)
            && self.acting.attempts < MAX_TOUCHES;
        let Some(pending) = self.memory.pending.clone() else { return };
        if self.acting.in_flight.is_some() || !(syncs || matches!(decision, Decision::Roll | Decision::Reload)) {
            return;
        }
        let replicas =
            self.seen.as_ref().filter(|_| decision == Decision::Roll).map_or(1, |seen| seen.workload.replicas());
        let turn = since + rule::stagger(replicas, self.jitter(0));
        if !step.is_due(self.acting.next_attempt.unwrap_or(turn), now) {
            return;
        }
        step.command = match (decision, &policy.settings.action) {
            (Decision::Roll, _) => self.patch(verdict, &pending, step, now).map(Command::Roll),
            (Decision::Reload, Action::Reload(reload)) => Some(Command::Reload(reload.clone())),
            _ => Some(Command::Sync(now.0.to_string())),
        };
        let in_flight = |command| InFlight {
            command,
            sent: now,
            occurrence: pending.occurrence,
            changes: explain::changes(if decision == Decision::Roll {
                &difference.changes
            } else {
                &difference.reloadable
            }),
        };
        self.acting.in_flight = step.command.clone().map(in_flight);
    }

    fn patch(&mut self, verdict: &Verdict<'_>, pending: &Pending, step: &mut Step, now: Time) -> Option<Patch> {
        let seen = self.seen.as_ref()?;
        let change = LastChange { time: now, keys: explain::changed_keys(verdict.difference), streak: verdict.streak };
        let last_change = serde_json::to_string(&change).ok()?;
        let message = explain::rollout(verdict.difference, &verdict.policy.settings.action);
        let mut immutable = verdict.difference.changes.keys().filter(|source| self.memory.immutable.contains(source));
        if let Some(source) = immutable.find(|source| verdict.policy.uses_of(source).next().is_some()) {
            step.notices.push(explain::kubelet_cache(source, pending, &self.names(verdict.pod)));
        }
        self.memory.attempt = Some(Attempt { last_change: last_change.clone(), message });
        let meta = &seen.workload.metadata;
        Some(Patch {
            kind: seen.kind,
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            generation: meta.generation,
            annotated: seen.workload.spec.template.annotated,
            checksum: pending.checksum.clone(),
            last_change,
        })
    }

    /// Takes the outcome of the last step's command.
    pub fn finish(&mut self, outcome: Result<(), Failure>, now: Time) {
        let Some(InFlight { command, sent, occurrence, changes }) = self.acting.in_flight.take() else { return };
        let failure = outcome.err();
        // A touch is repeated too, since the kubelet may have heard of it before it heard of the edit.
        if failure.is_some() || matches!(command, Command::Sync(_)) {
            self.acting.attempts = self.acting.attempts.saturating_add(1);
            let asked = if let Some(Failure::Unanswered(_, asked)) = &failure { *asked } else { None };
            let wait = backoff::after(self.acting.attempts, self.jitter(self.acting.attempts));
            self.acting.next_attempt = Some(now + wait.max(asked.unwrap_or_default()));
        }
        let span = Span { from: sent, to: now + Duration::from_nanos(1) };
        if failure.is_some() && matches!(command, Command::Reload(Reload::Http(_))) {
            // The program may have loaded some of it all the same.
            self.memory.baseline.half_reloaded.get_or_insert(span).to = span.to;
        }
        let out_of_patience = self.acting.standing.is_some_and(|(_, since)| now >= since + PATIENCE);
        match (&command, failure) {
            (Command::Roll(patch), None) => {
                self.acting.patched = Some((patch.uid.clone(), patch.generation));
                self.remember_rollout(sent, patch.checksum.clone());
                self.announce_rollout();
            }
            (Command::Reload(reload), None) => {
                (self.memory.baseline.reloaded, self.memory.baseline.half_reloaded) = (Some(span), None);
                self.news.push(Notice::new(
                    Reason::Reloaded,
                    occurrence,
                    &format!("{changes}. Reloaded in place by {reload}."),
                ));
            }
            (Command::Sync(_), None) | (_, Some(Failure::Outdated)) => {}
            (_, Some(Failure::Unanswered(..))) if !out_of_patience => {}
            (_, Some(Failure::Denied(access))) => {
                self.acting.fail(explain::denied(&access, &self.workload_name()));
            }
            (_, Some(Failure::Refused(cause))) => {
                self.acting.fail(explain::failure(&command, &changes, &cause, &format!("refused {occurrence}")));
            }
            (_, Some(Failure::Unanswered(cause, _))) => {
                self.acting.fail(explain::failure(&command, &changes, &cause, &format!("unanswered {occurrence}")));
            }
        }
    }

    pub(super) fn announce_rollout(&mut self) {
        if let Some(Attempt { last_change, message }) = self.memory.attempt.take() {
            self.news.push(Notice::new(Reason::RolloutTriggered, last_change, &message));
        }
    }

    /// Differs between pods and between rounds, and needs no source of randomness.
    fn jitter(&self, round: u32) -> f64 {
        Hasher::default().add(&self.memory.baseline.salt).add(round.to_be_bytes()).finish().fraction()
    }
}
