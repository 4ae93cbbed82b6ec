//! From a decision to the commands that are due now.

use std::time::Duration;

use super::{
    acting::{Acting, Sent},
    alarm::Alarm,
    assess::Known,
    assessment::Assessment,
    notices::changes,
    outcome::{Command, Expectation, Job, Order, Patch},
    pending::Pending,
    rule::{self, Hold},
    work::Receiver,
    written::WrittenSettings,
};
use crate::{
    model::{last_change::LastChange, objects::workload::WorkloadKind},
    policy::containers::Reach,
};

/// Files that have not followed by then never will, as when their source is immutable.
const MAX_TOUCHES: u32 = 10;

/// Gives the orders for one assessment.
pub struct Dispatch<'a> {
    pub known: Known<'a>,
    pub assessment: &'a Assessment,
}

impl Dispatch<'_> {
    /// The orders that are due. `acting` notes them as in flight.
    pub fn orders(&self, acting: &mut Acting, alarm: &mut Alarm) -> Vec<Order> {
        let jobs = self.wanted_jobs();
        acting.want(&jobs, alarm.now);
        let Some(pending) = &self.assessment.pending else { return Vec::new() };
        let mut orders = Vec::new();
        for job in &jobs {
            let has_given_up = *job == Job::Sync && acting.tries(job) >= MAX_TOUCHES;
            if has_given_up || !acting.is_due(job, self.first_delay(job, acting), alarm) {
                continue;
            }
            if let Some(command) = self.command(job, pending) {
                acting.send(self.sent(command.clone(), pending));
                orders.push(Order { command, expects: self.expectations(job), spares: self.spared_containers(job) });
            }
        }
        orders
    }

    fn wanted_jobs(&self) -> Vec<Job> {
        let decision = &self.assessment.decision;
        let mut jobs: Vec<Job> = decision.reloads.iter().cloned().map(Job::Reload).collect();
        if decision.roll {
            jobs.push(Job::Roll);
        }
        if self.known.in_force.policy.settings.fast_sync && decision.is_held_by(Hold::Files) {
            jobs.push(Job::Sync);
        }
        jobs
    }

    /// One replica's patch serves all, so they take turns. Every replica reloads for itself.
    fn first_delay(&self, job: &Job, acting: &Acting) -> Duration {
        match (job, self.known.surroundings.workload()) {
            (Job::Roll, Some((_, workload))) => rule::stagger(workload.replicas(), acting.jitter(0)),
            _ => Duration::ZERO,
        }
    }

    fn command(&self, job: &Job, pending: &Pending) -> Option<Command> {
        match job {
            Job::Roll => self.patch(pending).map(Command::Roll),
            Job::Reload(receiver) => {
                let work = self.assessment.work.reloads.get(receiver)?;
                Some(Command::Reload(receiver.clone(), work.reload.clone()))
            }
            Job::Sync => Some(Command::Sync(self.known.now.0.to_string())),
            Job::Locate => None,
        }
    }

    fn patch(&self, pending: &Pending) -> Option<Patch> {
        let (kind, workload) = self.known.surroundings.workload()?;
        let work = &self.assessment.work;
        let change = LastChange {
            time: self.known.now,
            keys: changes::keys(&work.changes),
            streak: self.assessment.streak,
            managers: changes::managers(&work.changes, &work.authors),
        };
        Some(Patch {
            kind,
            name: workload.metadata.name.clone(),
            uid: workload.metadata.uid.clone(),
            generation: workload.metadata.generation,
            annotated: workload.spec.template.annotated,
            checksum: pending.checksum.clone(),
            last_change: serde_json::to_string(&change).ok()?,
        })
    }

    /// What must be remembered of a command until it ends.
    pub fn sent(&self, command: Command, pending: &Pending) -> Sent {
        let work = &self.assessment.work;
        let (mut changes, mut containers) = (&work.changes, Vec::new());
        if let Command::Reload(receiver, _) = &command {
            changes = work.reloads.get(receiver).map_or(changes, |reload| &reload.changes);
            let belongs =
                |name: &String| Receiver::of(name, self.known.actions).is_some_and(|(its, _)| its == *receiver);
            let running = self.known.pod.spec.long_running_containers();
            containers = running.map(|container| container.name.clone()).filter(belongs).collect();
        }
        let changes = changes::describe(changes, &work.authors);
        Sent { command, at: self.known.now, occurrence: pending.occurrence, changes, containers }
    }

    fn spared_containers(&self, job: &Job) -> Vec<String> {
        let (actions, work) = (self.known.actions, self.assessment.work.reloads.get(&Receiver::Default));
        let Some(work) = work.filter(|_| *job == Job::Reload(Receiver::Default)) else { return Vec::new() };
        // While the process has not been found, it may turn up in a container that needs no reload.
        let is_up_to_date = |name: &String| *actions.reach == Reach::Unknown && !work.containers.contains(name);
        let running = self.known.pod.spec.long_running_containers().map(|container| container.name.clone());
        running.filter(|name| actions.own.contains_key(name) || is_up_to_date(name)).collect()
    }

    fn expectations(&self, job: &Job) -> Vec<Expectation> {
        let mut expectations = Vec::new();
        if *job == Job::Sync {
            return expectations;
        }
        let surroundings = self.known.surroundings;
        if let (Some(name), Some((kind, workload))) = (surroundings.followed(), surroundings.workload()) {
            // The patch tests the generation, and only a Deployment's generation counts changes of its annotations.
            if !(*job == Job::Roll && kind == WorkloadKind::Deployment) {
                expectations.push(Expectation::Settings(name.clone(), WrittenSettings::of(workload).digest()));
            }
        }
        // Nothing on the workload shows that it has let go of the pod, so the patch cannot test for that.
        let pod = &self.known.pod.metadata;
        if let (Job::Roll, Some(controller)) = (job, pod.controller()) {
            expectations.push(Expectation::Controller { pod: pod.name.clone(), uid: controller.uid.clone() });
        }
        let checked = self.assessment.gate.iter().flat_map(|gate| &gate.versions);
        expectations.extend(checked.map(|(source, version)| Expectation::Version(source.clone(), version.clone())));
        expectations
    }
}
