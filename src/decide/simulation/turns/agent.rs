//! One pod's sidecar: the real reconciler, with watches that lag and requests that take a tick.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;

use super::{
    referee::Referee,
    world::{Quality, Value, World},
};
use crate::{
    argocd::profile::PROFILES,
    decide::{
        SidecarReconciler,
        baseline::timeline::Sighting,
        input::{Observation, ObservedSource, Trouble, Wanted, WatchSubject},
        memory::Memory,
        output::{Command, Failure, Order, Outcome, Precondition},
        simulation::{
            objects::template_digest,
            time::{NodeClock, one_of, seconds, whole_second},
        },
        tests::source,
        turns::record::ObservedLease,
    },
    model::{clock::Time, pod::Condition, snapshot::Snapshot},
    policy::{containers::Reach, form::Form},
};

/// A mistake that the referee must notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TurnFault {
    None,
    TurnIsNotConfirmed,
    ReadinessIsIgnored,
    SilenceEndsARollout,
    SilentHolderIsAwaited,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// It stops, and later goes on as if no time had passed.
    Frozen,
    CutOff,
    Killed,
}

pub struct Agent {
    reconciler: SidecarReconciler,
    clock: NodeClock,
    wanted: Wanted,
    /// The version of each object that the reconciler has been shown.
    shown: BTreeMap<WatchSubject, String>,
    next_look_at_the_holder: Time,
    orders: Vec<Order>,
    wake: Option<Time>,
    pub mishap: Option<(Mishap, Time)>,
    rng: Rng,
}

/// All that a sidecar touches in one tick.
pub struct Stage<'a> {
    pub world: &'a mut World,
    pub referee: &'a mut Referee,
    pub set: usize,
    pub member: usize,
    pub fault: TurnFault,
}

impl Agent {
    pub fn new(name: &str, now: Time, mut rng: Rng) -> Self {
        let clock = NodeClock::random(&mut rng);
        Self::resume(Memory::new(name.to_owned(), clock.shows(now)), clock, rng)
    }

    fn resume(memory: Memory, clock: NodeClock, rng: Rng) -> Self {
        Self {
            reconciler: SidecarReconciler::new(memory, &PROFILES, Form::Sidecar, Duration::from_mins(2)),
            clock,
            wanted: Wanted::default(),
            shown: BTreeMap::new(),
            next_look_at_the_holder: Time::EPOCH,
            orders: Vec::new(),
            wake: None,
            mishap: None,
            rng,
        }
    }

    pub fn tick(&mut self, stage: &mut Stage<'_>) -> Result<(), String> {
        let now = stage.world.now;
        if let Some((Mishap::Killed, _)) = self.mishap.take_if(|(_, until)| now >= *until) {
            *self = Self::resume(self.reconciler.pod.memory.clone(), self.clock, self.rng.fork());
        }
        let is_cut_off = match self.mishap {
            Some((Mishap::Frozen | Mishap::Killed, _)) => return Ok(()),
            mishap => mishap.is_some(),
        };
        let (time, mut has_news) = (self.clock.shows(now), !self.orders.is_empty());
        for order in std::mem::take(&mut self.orders) {
            let outcome =
                if is_cut_off { Err(Failure::Unconfirmed("cut off".into())) } else { self.perform(&order, stage)? };
            self.reconciler.finish(&order.command.job(), outcome, time);
        }
        for observation in if is_cut_off { self.lose_the_watches() } else { self.look(stage) } {
            self.reconciler.observe(observation, time);
            has_news = true;
        }
        if has_news || self.wake.is_some_and(|wake| wake <= time) {
            let step = self.reconciler.step(time);
            (self.orders, self.wake, self.wanted) = (step.orders, step.wake, self.reconciler.wanted());
        }
        Ok(())
    }

    fn lose_the_watches(&mut self) -> Vec<Observation> {
        let watches = std::mem::take(&mut self.shown).into_keys();
        watches.map(|subject| Observation::Trouble(subject, Trouble::Unreachable)).collect()
    }

    /// Whether the watch delivers this version now. It may take a few ticks.
    fn delivers(&mut self, subject: WatchSubject, version: &str) -> bool {
        let is_due = self.shown.get(&subject).is_none_or(|shown| shown != version && self.rng.u8(..4) > 0);
        if is_due {
            self.shown.insert(subject, version.to_owned());
        }
        is_due
    }

    fn look(&mut self, stage: &Stage<'_>) -> Vec<Observation> {
        let (world, mut seen) = (&*stage.world, Vec::new());
        let (workload, pod) = (&world.sets[stage.set].object, &world.sets[stage.set].members[stage.member].object);
        if self.delivers(WatchSubject::Pod, &pod.metadata.resource_version) {
            let mut pod = Box::new(pod.clone());
            let status = &mut pod.status;
            let runs = status.init_container_statuses.iter_mut().chain(&mut status.container_statuses);
            let starts = runs.filter_map(|status| status.state.running.as_mut()?.started_at.as_mut());
            starts.chain(&mut status.start_time).for_each(|time| *time = whole_second(self.clock.shows(*time)));
            if stage.fault == TurnFault::ReadinessIsIgnored {
                status.conditions = vec![Condition::ready()];
            }
            seen.push(Observation::Pod(Some(pod)));
        }
        if let Some(name) = self.wanted.workload.clone()
            && self.delivers(WatchSubject::Workload, &workload.metadata.resource_version)
        {
            seen.push(Observation::Workload(name, Some(Box::new(workload.clone()))));
        }
        let is_a_list = !self.shown.contains_key(&WatchSubject::Source(source()));
        if !self.wanted.objects.is_empty() && self.delivers(WatchSubject::Source(source()), &world.edit.0.to_string()) {
            seen.push(config(world, is_a_list));
        }
        for name in self.wanted.leases.clone() {
            if self.delivers(WatchSubject::Lease(name.clone()), world.lease.version.as_deref().unwrap_or_default()) {
                seen.push(Observation::Lease(name, world.lease.clone()));
            }
        }
        if let Some(selector) = self.wanted.holder.clone().filter(|_| world.now >= self.next_look_at_the_holder) {
            self.next_look_at_the_holder = world.now + seconds(3);
            let mut pods = world.members().filter(|it| selector == format!("set={}", it.object.metadata.labels["set"]));
            let is_ready = match stage.fault {
                TurnFault::SilenceEndsARollout => true,
                TurnFault::SilentHolderIsAwaited => false,
                _ => pods.all(|member| member.object.is_ready()),
            };
            seen.push(Observation::Holder { selector, is_ready });
        }
        seen
    }

    fn perform(&mut self, order: &Order, stage: &mut Stage<'_>) -> Result<Outcome, String> {
        if !order.preconditions.iter().all(|precondition| is_met(precondition, stage)) {
            return Ok(Err(Failure::Outdated));
        }
        let Stage { world, referee, set, member, .. } = stage;
        let name = world.sets[*set].members[*member].uid().to_owned();
        match &order.command {
            Command::WriteLease(write) if write.replaces == world.lease.version => {
                let turns: Vec<_> = write.record.turns.iter().map(|turn| (&turn.holder, &turn.state)).collect();
                world.note(&format!("{name} writes {turns:?}"));
                let version = Some(world.next_number().to_string());
                world.lease = ObservedLease { version, record: write.record.clone() };
                if self.rng.u8(..16) == 0 {
                    return Ok(Err(Failure::Unanswered("the reply was lost".into(), None)));
                }
            }
            Command::Roll(patch) if patch.generation == world.sets[*set].object.metadata.generation => {
                world.note(&format!("{name} rolls set{set}"));
                referee.check_a_rollout(*set)?;
                let digest = template_digest(world.next_number());
                world.change_the_spec(*set, |workload| {
                    workload.spec.template.digest = digest;
                    let annotations = &mut workload.spec.template.template.metadata.annotations;
                    annotations.insert("reroll/checksum".into(), patch.checksum.clone());
                    annotations.insert("reroll/last-change".into(), patch.last_change.clone());
                });
            }
            Command::Reload(..) => {
                world.note(&format!("{name} reloads"));
                referee.check_a_reload(&world.sets[*set].members[*member], world)?;
                if world.value.1 == Quality::Refused {
                    return Ok(Err(Failure::Refused("500".into())));
                }
                let member = &mut world.sets[*set].members[*member];
                (member.value, member.probed) =
                    (Some(world.value), world.now + one_of(&mut self.rng, &[0, 1000, 3000]));
            }
            _ => return Ok(Err(Failure::Outdated)),
        }
        Ok(Ok(Reach::Unknown))
    }
}

fn is_met(precondition: &Precondition, Stage { world, set, member, fault, .. }: &Stage<'_>) -> bool {
    let set = &world.sets[*set];
    match precondition {
        Precondition::Turn { holder, .. } => {
            *fault == TurnFault::TurnIsNotConfirmed || world.lease.record.turn_of(holder).is_some()
        }
        Precondition::PodVersion { version, .. } => set.members[*member].object.metadata.resource_version == *version,
        Precondition::WorkloadVersion(_, version) => set.object.metadata.resource_version == *version,
        // These never change here.
        Precondition::Settings(..) | Precondition::Controller { .. } | Precondition::Version(..) => true,
    }
}

fn config(world: &World, is_a_list: bool) -> Observation {
    let (Value(number, _), (version, edited)) = (world.value, world.edit);
    let sighting = Sighting {
        keys: Some(Snapshot::of(&[("a", &number.to_string())])),
        version: version.to_string(),
        edited: Some(whole_second(edited)),
        created: Some(Time::EPOCH),
        blind_since: is_a_list.then_some(Time::EPOCH),
    };
    Observation::Source(source(), ObservedSource { sighting, ..ObservedSource::default() })
}
