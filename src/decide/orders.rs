//! From a decision to the commands that are due now.
//!
//! [`Dispatch`] makes the commands. [`Acting`] knows which are in flight, and when a failed one is tried again.

use std::{collections::BTreeMap, time::Duration};

use super::{
    assessment::{Assessment, Known},
    hold::Hold,
    in_force::WrittenSettings,
    memory::Pending,
    notices,
    output::{Alarm, Command, EvictionPermit, Failure, Job, NewJob, Order, Outcome, Patch, Precondition},
    rollouts, rule,
    work::{Delivery, ReloadReceiver},
};
use crate::{
    model::{
        backoff,
        clock::Time,
        digest::{Digest, Hasher},
        source::Source,
        stamp::LastChange,
    },
    policy::containers::Reach,
    workload::{Workload, WorkloadKind},
};

/// Files that have not followed by then never will, as when their source is immutable.
const MAX_TOUCHES: u32 = 10;

/// Gives the orders for one assessment.
pub struct Dispatch<'a> {
    pub known: Known<'a>,
    pub assessment: &'a Assessment,
    /// The assessment is true of other pods too.
    pub stands_for_several: bool,
}

impl Dispatch<'_> {
    /// The order for one of the [`Self::wanted_jobs`], if it is due. `acting` notes it as in flight.
    pub fn order(&self, job: &Job, acting: &mut Acting, alarm: &mut Alarm) -> Option<Order> {
        let has_given_up = *job == Job::Sync && acting.tries(job) >= MAX_TOUCHES;
        if has_given_up || !acting.is_due(job, self.first_delay(job, acting), alarm) {
            return None;
        }
        let command = self.command(job)?;
        acting.send(self.sent(command.clone()));
        Some(Order { command, preconditions: self.preconditions(job), spares: self.spared_containers(job) })
    }

    pub fn eviction(&self) -> Option<EvictionPermit> {
        let Assessment { decision, work, pending, .. } = self.assessment;
        let pending = pending.as_ref()?;
        (decision.roll && self.known.delivery() == Delivery::Eviction).then(|| {
            let mut preconditions = self.preconditions(&Job::Evict(String::new()));
            preconditions.extend(self.expected_turn(&Job::Roll));
            let changes = notices::describe_work(work);
            EvictionPermit { edit: self.known.edit(pending, work), changes, preconditions }
        })
    }

    pub fn wanted_jobs(&self, alarm: &mut Alarm) -> Vec<Job> {
        let decision = &self.assessment.decision;
        let mut jobs: Vec<Job> = decision.reloads.iter().cloned().map(Job::Reload).collect();
        if decision.roll && self.known.delivery() != Delivery::Eviction {
            jobs.push(Job::Roll);
        }
        if self.assessment.revert.as_ref().is_some_and(|revert| alarm.is_due(revert.due)) {
            jobs.push(Job::Revert);
        }
        if self.assessment.self_eviction.is_some_and(|due| alarm.is_due(due)) {
            jobs.push(Job::Evict(self.known.pod.metadata.name.clone()));
        }
        if self.known.in_force.policy.settings.fast_sync && decision.is_held_by(Hold::Files) {
            jobs.push(Job::Sync);
        }
        jobs
    }

    /// One replica's patch serves all, so each first waits for the others. Every replica reloads for itself.
    fn first_delay(&self, job: &Job, acting: &Acting) -> Duration {
        let Some(workload) = self.known.owner_chain.workload() else { return Duration::ZERO };
        let rivals = self.known.owner_chain.rivals(workload.replicas());
        let stagger = rule::stagger(rivals, acting.jitter(0));
        match job {
            Job::Roll => stagger + rollouts::time_for_a_revert(workload, rivals),
            Job::Revert => stagger,
            _ => Duration::ZERO,
        }
    }

    fn command(&self, job: &Job) -> Option<Command> {
        match job {
            Job::Roll => self.patch(self.assessment.pending.as_ref()?).map(Command::Roll),
            Job::Revert => Some(Command::Revert(self.assessment.revert.as_ref()?.reversal.clone())),
            Job::Reload(receiver) => {
                let work = self.assessment.work.reloads.get(receiver)?;
                Some(Command::Reload(receiver.clone(), work.reload.clone()))
            }
            Job::Sync => Some(Command::Sync(self.known.now.0.to_string())),
            Job::Evict(pod) => Some(Command::Evict { pod: pod.clone(), uid: self.known.pod.metadata.uid.clone() }),
            Job::Locate | Job::WriteLease(_) => None,
        }
    }

    fn patch(&self, pending: &Pending) -> Option<Patch> {
        let workload = self.known.owner_chain.workload()?;
        let work = &self.assessment.work;
        let change = LastChange {
            time: self.known.now,
            keys: notices::changed_keys(&work.changes),
            streak: self.assessment.streak.count,
            managers: work.managers(),
            earlier: self.assessment.streak.earlier.clone(),
            cached: self.assessment.cached.clone(),
            base: rollouts::last_good_base(self.known, workload),
        };
        // A Rollout restarts only the pods that were created in an earlier second.
        let after_the_pod = self.known.now.whole_second().max(self.known.pod.created()) + Duration::from_secs(1);
        let restart_at = (self.known.delivery() == Delivery::Restart).then_some(after_the_pod);
        let (kind, target) =
            if restart_at.is_some() { (workload.kind, &workload.metadata) } else { workload.template_holder() };
        // A leader that takes over comes to the same name, so a change cannot get two Jobs.
        let run = Hasher::default().add(&self.known.pod.metadata.uid).add(&pending.checksum).finish();
        let name = || format!("{}-{:.10}", target.name, run.to_string());
        let job = (kind == WorkloadKind::CronJob).then(|| NewJob { name: name(), edited: pending.edited });
        Some(Patch {
            job,
            kind,
            name: target.name.clone(),
            uid: target.uid.clone(),
            generation: target.generation,
            restart_at,
            annotated: workload.spec.template.annotated,
            checksum: pending.checksum.clone(),
            last_change: serde_json::to_string(&change).ok()?,
        })
    }

    /// What must be remembered of a command until it ends.
    pub fn sent(&self, command: Command) -> Sent {
        if let (Command::Revert(reversal), Some(workload)) = (&command, self.known.owner_chain.workload()) {
            let changes = notices::revert_message(workload.last_change().as_ref(), reversal.failure.as_deref());
            let occurrence = workload.spec.template.digest;
            return Sent { command, at: self.known.now, occurrence, changes, containers: Vec::new() };
        }
        let work = &self.assessment.work;
        let (mut changes, mut containers) = (&work.changes, Vec::new());
        if let Command::Reload(receiver, _) = &command {
            changes = work.reloads.get(receiver).map_or(changes, |reload| &reload.changes);
            let belongs =
                |name: &String| ReloadReceiver::of(name, self.known.actions).is_some_and(|(its, _)| its == *receiver);
            let running = self.known.pod.spec.long_running_containers();
            containers = running.map(|container| container.name.clone()).filter(belongs).collect();
        }
        let changes = match &command {
            Command::Evict { .. } if changes.is_empty() => "The rollout was taken back".to_owned(),
            _ => notices::describe_changes(changes, &work.authors),
        };
        let occurrence = self.assessment.pending.as_ref().map(|pending| pending.occurrence).unwrap_or_default();
        Sent { command, at: self.known.now, occurrence, changes, containers }
    }

    fn spared_containers(&self, job: &Job) -> Vec<String> {
        let (actions, work) = (self.known.actions, self.assessment.work.reloads.get(&ReloadReceiver::Default));
        let Some(work) = work.filter(|_| *job == Job::Reload(ReloadReceiver::Default)) else { return Vec::new() };
        // While the process has not been found, it may turn up in a container that needs no reload.
        let is_up_to_date = |name: &String| *actions.reach == Reach::Unknown && !work.containers.contains(name);
        let running = self.known.pod.spec.long_running_containers().map(|container| container.name.clone());
        running.filter(|name| actions.own.contains_key(name) || is_up_to_date(name)).collect()
    }

    fn preconditions(&self, job: &Job) -> Vec<Precondition> {
        let mut preconditions = Vec::new();
        if *job == Job::Sync {
            return preconditions;
        }
        let (owner_chain, is_a_patch) = (self.known.owner_chain, matches!(job, Job::Roll | Job::Revert));
        if let (Some(name), Some(workload)) = (owner_chain.followed(), owner_chain.workload()) {
            // The patch tests the generation, and only a Deployment's generation counts changes of its annotations.
            if !(is_a_patch && workload.kind == WorkloadKind::Deployment) {
                preconditions.push(Precondition::Settings(name.clone(), WrittenSettings::of(workload).digest()));
            }
        }
        // Nothing on the workload shows that it has let go of the pod, so the patch cannot test for that.
        // If other pods are as stale, a new template is needed either way. But a restart may have just ended them all.
        let is_real = owner_chain.workload().is_none_or(|workload| workload.kind != WorkloadKind::CronJob);
        let rests_on_this_pod = is_real && (!self.stands_for_several || self.known.delivery() == Delivery::Restart);
        let pod = &self.known.pod.metadata;
        if let Some(controller) = pod.controller().filter(|_| is_a_patch && rests_on_this_pod) {
            preconditions.push(Precondition::Controller { pod: pod.name.clone(), uid: controller.uid.clone() });
        }
        // It may have become Ready meanwhile.
        if *job == Job::Evict(pod.name.clone()) {
            preconditions
                .push(Precondition::PodVersion { pod: pod.name.clone(), version: pod.resource_version.clone() });
        }
        preconditions.extend(self.expected_versions(job));
        preconditions.extend(self.expected_turn(job));
        preconditions
    }

    /// Of the sources that the gate checked. A revert rests on there being no change at all, so it needs every source.
    fn expected_versions(&self, job: &Job) -> Vec<Precondition> {
        let expect = |source: &Source, version: &String| Precondition::Version(source.clone(), version.clone());
        if *job == Job::Revert {
            let existing = self.known.sources.iter().filter(|(_, live)| live.sighting.keys.is_some());
            return existing.map(|(source, live)| expect(source, &live.sighting.version)).collect();
        }
        let checked = self.assessment.gate.iter().flat_map(|gate| &gate.versions);
        checked.map(|(source, version)| expect(source, version)).collect()
    }

    /// A sidecar that was frozen or cut off may have lost its turn without knowing.
    fn expected_turn(&self, job: &Job) -> Option<Precondition> {
        let view = match job {
            Job::Roll => self.assessment.group_turns.as_ref()?,
            Job::Reload(_) => self.assessment.reload_turns.as_ref()?,
            _ => return None,
        };
        Some(Precondition::Turn { lease: view.lease.clone(), holder: view.own.as_ref()?.uid.clone() })
    }
}

/// How long a program gets to begin listening before its silence is reported.
const PATIENCE: Duration = Duration::from_secs(30);

/// The tries for each job that the latest decision asks for.
pub struct Acting {
    /// Differs between pods, and gives each its own jitter without a source of randomness.
    seed: Digest,
    efforts: BTreeMap<Job, Effort>,
    in_flight: BTreeMap<Job, Box<Sent>>,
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
    setback: Option<Box<Setback>>,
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
        self.in_flight.insert(sent.command.job(), Box::new(sent));
    }

    /// Takes the outcome of a job's command, and returns that command.
    pub fn finish(&mut self, job: &Job, outcome: &Outcome, now: Time) -> Option<Sent> {
        let sent = *self.in_flight.remove(job)?;
        match (&sent.command, outcome) {
            (Command::Roll(patch), Ok(_)) if patch.job.is_none() => {
                self.patched = Some((patch.uid.clone(), patch.generation));
            }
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

    pub fn has_any_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub fn tries(&self, job: &Job) -> u32 {
        self.efforts.get(job).map_or(0, |effort| effort.tries)
    }

    pub fn is_failing(&self, job: &Job) -> bool {
        self.efforts.get(job).is_some_and(|effort| effort.is_failing)
    }

    pub fn setback(&self, job: &Job) -> Option<&Setback> {
        self.efforts.get(job)?.setback.as_deref()
    }

    /// Whether a CronJob's `concurrencyPolicy` has kept the last try from starting a Job.
    pub fn waits_for_a_running_job(&self) -> bool {
        self.setback(&Job::Roll).is_some_and(|Setback { sent, failure }| {
            matches!(sent.command, Command::Roll(Patch { job: Some(_), .. })) && !failure.asked_wait().is_zero()
        })
    }

    /// The tries for the jobs that have a setback.
    pub fn failed_tries(&self) -> u32 {
        let failing = self.efforts.values().filter(|effort| effort.setback.is_some());
        failing.fold(0, |sum, effort| sum.saturating_add(effort.tries))
    }

    pub fn setbacks(&self) -> impl Iterator<Item = &Setback> {
        self.efforts.values().filter_map(|effort| effort.setback.as_deref())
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
            Failure::Unanswered(_, Some(_))
                if matches!(sent.command, Command::Evict { .. } | Command::Roll(Patch { job: Some(_), .. })) =>
            {
                true
            }
            Failure::Unanswered(..) | Failure::Unconfirmed(_) => now >= self.wanted_since + PATIENCE,
            Failure::Denied(_) | Failure::Refused(_) => true,
        };
        if is_worth_telling {
            self.setback = Some(Box::new(Setback { sent: sent.clone(), failure: failure.clone() }));
        }
    }
}
