//! The action under way: what is in flight, and when a failed command is tried again.

use std::{collections::BTreeMap, time::Duration};

use super::{
    alarm::Alarm,
    outcome::{Command, Failure, Job, Outcome},
};
use crate::model::{
    backoff,
    clock::Time,
    digest::{Digest, Hasher},
    objects::workload::Workload,
};

/// How long a program gets to begin listening before its silence is reported.
const PATIENCE: Duration = Duration::from_secs(30);

/// The tries for each job that the latest decision asks for.
pub struct Acting {
    /// Differs between pods, and gives each its own jitter without a source of randomness.
    seed: Digest,
    efforts: BTreeMap<Job, Effort>,
    in_flight: BTreeMap<Job, Sent>,
    /// The UID and generation that our patch replaced, until the watch shows the next.
    patched: Option<(String, i64)>,
}

/// The tries for one job.
struct Effort {
    wanted_since: Time,
    tries: u32,
    next_try: Option<Time>,
    is_failing: bool,
    /// The latest failure that people should hear of.
    setback: Option<Setback>,
}

/// A command that was handed out.
#[derive(Clone, Debug)]
pub struct Sent {
    pub command: Command,
    pub at: Time,
    /// The change that it is for: its occurrence, and its description.
    pub occurrence: Digest,
    pub changes: String,
    /// For a reload: the containers that it is meant for.
    pub containers: Vec<String>,
}

pub struct Setback {
    pub sent: Sent,
    pub failure: Failure,
}

impl Setback {
    /// Set if the program refused a reload or did not answer. Trouble with the API server is no fault of the config.
    pub fn programs_refusal(&self) -> Option<String> {
        match (&self.sent.command, &self.failure) {
            (Command::Reload(receiver, reload), Failure::Refused(cause) | Failure::Unanswered(cause, _)) => {
                Some(format!("{} failed: {}", receiver.describe(reload), cause.trim_end_matches('.')))
            }
            _ => None,
        }
    }
}

impl Acting {
    pub fn new(salt: &str) -> Self {
        Self { seed: Digest::of(salt), efforts: BTreeMap::new(), in_flight: BTreeMap::new(), patched: None }
    }

    /// Sets the jobs that are wanted now. One that was not wanted at the last step starts afresh.
    pub fn want(&mut self, jobs: &[Job], now: Time) {
        self.efforts.retain(|job, _| jobs.contains(job));
        for job in jobs {
            self.efforts.entry(job.clone()).or_insert_with(|| Effort::new(now));
        }
    }

    /// After a new edit, what failed is tried again at once. A replica keeps its place in the queue.
    pub fn forget_failures(&mut self) {
        for effort in self.efforts.values_mut() {
            *effort = Effort::new(effort.wanted_since);
        }
    }

    /// Whether a wanted job should be tried now. `first_delay` is how long its first try waits for other replicas.
    pub fn is_due(&self, job: &Job, first_delay: Duration, alarm: &mut Alarm) -> bool {
        let Some(effort) = self.efforts.get(job).filter(|_| !self.is_in_flight(job)) else { return false };
        alarm.is_due(effort.next_try.unwrap_or(effort.wanted_since + first_delay))
    }

    pub fn send(&mut self, sent: Sent) {
        self.in_flight.insert(sent.command.job(), sent);
    }

    /// Takes the outcome of a job's command, and returns that command.
    pub fn finish(&mut self, job: &Job, outcome: &Outcome, now: Time) -> Option<Sent> {
        let sent = self.in_flight.remove(job)?;
        match (&sent.command, outcome) {
            (Command::Roll(patch), Ok(_)) => self.patched = Some((patch.uid.clone(), patch.generation)),
            (Command::Revert(reversal), Ok(_)) => self.patched = Some((reversal.uid.clone(), reversal.generation)),
            _ => {}
        }
        let jitter = self.jitter(self.tries(job).saturating_add(1));
        if let Some(effort) = self.efforts.get_mut(job) {
            match outcome {
                Err(failure) => effort.fail(&sent, failure, jitter, now),
                // A touch is repeated, since the kubelet may have heard of it before it heard of the edit.
                Ok(_) if *job == Job::Sync => effort.try_again_later(Duration::ZERO, jitter, now),
                Ok(_) => *effort = Effort::new(now),
            }
        }
        Some(sent)
    }

    pub fn is_in_flight(&self, job: &Job) -> bool {
        self.in_flight.contains_key(job)
    }

    pub fn tries(&self, job: &Job) -> u32 {
        self.efforts.get(job).map_or(0, |effort| effort.tries)
    }

    pub fn is_failing(&self, job: &Job) -> bool {
        self.efforts.get(job).is_some_and(|effort| effort.is_failing)
    }

    pub fn setback(&self, job: &Job) -> Option<&Setback> {
        self.efforts.get(job)?.setback.as_ref()
    }

    /// The tries for the jobs that have a setback.
    pub fn failed_tries(&self) -> u32 {
        let failing = self.efforts.values().filter(|effort| effort.setback.is_some());
        failing.fold(0, |sum, effort| sum.saturating_add(effort.tries))
    }

    pub fn setbacks(&self) -> impl Iterator<Item = &Setback> {
        self.efforts.values().filter_map(|effort| effort.setback.as_ref())
    }

    /// Whether our own patch has made this state of the workload outdated.
    pub fn has_patched(&self, workload: &Workload) -> bool {
        let Some((uid, generation)) = &self.patched else { return false };
        let mut patchable = std::iter::once(&workload.metadata).chain(workload.workload_ref.as_deref());
        patchable.any(|object| *uid == object.uid && *generation >= object.generation)
    }

    /// In `0.0..1.0`, and different for each pod and each round.
    pub fn jitter(&self, round: u32) -> f64 {
        Hasher::default().add(self.seed).add(round.to_be_bytes()).finish().fraction()
    }
}

impl Effort {
    fn new(wanted_since: Time) -> Self {
        Self { wanted_since, tries: 0, next_try: None, is_failing: false, setback: None }
    }

    fn try_again_later(&mut self, at_least: Duration, jitter: f64, now: Time) {
        self.tries = self.tries.saturating_add(1);
        self.next_try = Some(now + backoff::after(self.tries, jitter).max(at_least));
    }

    fn fail(&mut self, sent: &Sent, failure: &Failure, jitter: f64, now: Time) {
        self.try_again_later(failure.asked_wait(), jitter, now);
        self.is_failing |= *failure != Failure::Outdated;
        let is_worth_telling = match failure {
            Failure::Outdated => false,
            // A program that has only just started is given its time, however long the change has waited for it.
            Failure::Unanswered(_, Some(_)) if matches!(sent.command, Command::Reload(..)) => false,
            Failure::Unanswered(_, Some(_)) if matches!(sent.command, Command::Evict { .. }) => true,
            Failure::Unanswered(..) | Failure::Unconfirmed(_) => now >= self.wanted_since + PATIENCE,
            Failure::Denied(_) | Failure::Refused(_) => true,
        };
        if is_worth_telling {
            self.setback = Some(Setback { sent: sent.clone(), failure: failure.clone() });
        }
    }
}
