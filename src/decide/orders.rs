//! From a decision to the commands that are due now.

use std::time::Duration;

use super::{
    acting::{Acting, Sent},
    alarm::Alarm,
    assess::Known,
    assessment::Assessment,
    delivery::Delivery,
    failed_pod,
    notices::changes,
    outcome::{Command, EvictionPermit, Job, Order, Patch, Precondition},
    pending::Pending,
    revert,
    rule::{self, Hold},
    work::ReloadReceiver,
    written::WrittenSettings,
};
use crate::{
    model::{last_change::LastChange, objects::workload::WorkloadKind, source::Source},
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
        let jobs = self.wanted_jobs(alarm);
        acting.want(&jobs, alarm.now);
        let mut orders = Vec::new();
        for job in &jobs {
            let has_given_up = *job == Job::Sync && acting.tries(job) >= MAX_TOUCHES;
            if has_given_up || !acting.is_due(job, self.first_delay(job, acting), alarm) {
                continue;
            }
            if let Some(command) = self.command(job) {
                acting.send(self.sent(command.clone()));
                orders.push(Order {
                    command,
                    preconditions: self.preconditions(job),
                    spares: self.spared_containers(job),
                });
            }
        }
        orders
    }

    pub fn eviction(&self) -> Option<EvictionPermit> {
        let Assessment { decision, work, pending, .. } = self.assessment;
        let pending = pending.as_ref()?;
        (decision.roll && self.known.delivery() == Delivery::Eviction).then(|| {
            let mut preconditions = self.preconditions(&Job::Evict(String::new()));
            preconditions.extend(self.expected_turn(&Job::Roll));
            let changes = changes::describe(&work.changes, &work.authors);
            EvictionPermit { edit: self.known.edit(pending, work), changes, preconditions }
        })
    }

    fn wanted_jobs(&self, alarm: &mut Alarm) -> Vec<Job> {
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
        let Some((kind, workload)) = self.known.owner_chain.workload() else { return Duration::ZERO };
        let rivals = self.known.owner_chain.rivals(workload.replicas());
        let stagger = rule::stagger(rivals, acting.jitter(0));
        match job {
            Job::Roll => stagger + revert::courtesy(kind, workload, rivals),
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
        let (kind, workload) = self.known.owner_chain.workload()?;
        let work = &self.assessment.work;
        let change = LastChange {
            time: self.known.now,
            keys: changes::keys(&work.changes),
            streak: self.assessment.streak.count,
            managers: work.managers(),
            earlier: self.assessment.streak.earlier.clone(),
            cached: self.assessment.cached.clone(),
            base: failed_pod::base(self.known.pod, workload, self.assessment),
        };
        // A Rollout restarts only the pods that were created in an earlier second.
        let after_the_pod = self.known.now.whole_second().max(self.known.pod.created()) + Duration::from_secs(1);
        let restart_at = (self.known.delivery() == Delivery::Restart).then_some(after_the_pod);
        let (kind, target) = match &workload.workload_ref {
            Some(workload_ref) if restart_at.is_none() => (WorkloadKind::Deployment, &**workload_ref),
            _ => (kind, &workload.metadata),
        };
        Some(Patch {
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
        if let (Command::Revert(_), Some((_, workload))) = (&command, self.known.owner_chain.workload()) {
            let changes = changes::revert(LastChange::of(&workload.template().metadata.annotations).as_ref());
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
        let changes = changes::describe(changes, &work.authors);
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
        if let (Some(name), Some((kind, workload))) = (owner_chain.followed(), owner_chain.workload()) {
            // The patch tests the generation, and only a Deployment's generation counts changes of its annotations.
            if !(is_a_patch && kind == WorkloadKind::Deployment) {
                preconditions.push(Precondition::Settings(name.clone(), WrittenSettings::of(workload).digest()));
            }
        }
        // Nothing on the workload shows that it has let go of the pod, so the patch cannot test for that.
        let pod = &self.known.pod.metadata;
        if let Some(controller) = pod.controller().filter(|_| is_a_patch) {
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
