//! What taking turns promises, checked against what really happened.

use std::{collections::BTreeMap, time::Duration};

use super::world::{Member, Mode, Quality, SETTLE, Set, Value, World, revision_of};
use crate::{
    decide::simulation::time::{Period, TICK, seconds},
    model::clock::Time,
};

/// How long a watch may lag, or a write may take to get through.
const SLACK: Duration = seconds(5);

#[derive(Default)]
pub struct Referee {
    /// The pods that were Ready when they reloaded, and the workloads that were rolled, until they have settled.
    unsettled: BTreeMap<String, Unsettled>,
    /// When each pod was last not Ready.
    unready_at: BTreeMap<String, Time>,
    /// When each pod's sidecar was last out of action. Such a pod may lose its turn.
    out: BTreeMap<String, Period>,
    /// The live config, if it has broken a pod in its turn, and since when the Lease says so.
    known_to_break: Option<(Value, Time)>,
    /// The configs with which a pod has stayed Ready for the settle time.
    proven: Vec<Value>,
    /// The config that each Ready pod runs, and since when.
    running: BTreeMap<String, (Value, Time)>,
    pub turns: u64,
    pub failures: u64,
}

#[derive(Default)]
struct Unsettled {
    began: Time,
    has_refused: bool,
    well_since: Option<Time>,
    ill_since: Option<Time>,
}

impl Referee {
    pub fn note_mishap(&mut self, pod: &str, period: Period) {
        self.out.insert(pod.to_owned(), period);
    }

    pub fn check_a_rollout(&mut self, set: usize) -> Result<(), String> {
        let name = format!("set{set}");
        if let Some(other) = self.unsettled.keys().find(|other| **other != name) {
            return Err(format!("{name} rolled before {other} had settled"));
        }
        self.unsettled.insert(name, Unsettled::default());
        self.turns += 1;
        Ok(())
    }

    pub fn check_a_reload(&mut self, member: &Member, world: &World) -> Result<(), String> {
        let at_once = match world.mode {
            Mode::Reloads(at_once) => at_once,
            Mode::OneFirst if self.proven.contains(&world.value) => return Ok(()),
            Mode::OneFirst => 1,
            Mode::Group => return Err("a workload that rolls reloaded".into()),
        };
        let (pod, has_refused) = (member.uid(), world.value.1 == Quality::Refused);
        let was_out_since = |pod: &str, time: Time| self.out.get(pod).is_some_and(|out| out.to + SLACK >= time);
        if let Some(again) = self.unsettled.get_mut(pod) {
            (again.has_refused, again.well_since) = (has_refused, None);
            return Ok(());
        }
        // A pod that is not Ready has nothing to lose. One that was frozen may still believe that it is not.
        let unready_at = self.unready_at.get(pod).copied().unwrap_or_default();
        if world.now <= unready_at + SLACK || self.believes_itself_unready(pod, unready_at, world.now) {
            return Ok(());
        }
        let others: Vec<_> = self.unsettled.iter().filter(|(other, it)| !was_out_since(other, it.began)).collect();
        if others.len() >= at_once {
            return Err(format!("{pod} reloaded before {} had settled", others[0].0));
        }
        let has_failed = |it: &Unsettled| it.ill_since.is_some_and(|since| since + SLACK < world.now);
        if let Some((other, _)) = others.iter().find(|(_, it)| has_failed(it) && !was_out_since(pod, it.began)) {
            return Err(format!("{pod} reloaded after {other} had failed"));
        }
        let is_known = |(value, since): (Value, Time)| value == world.value && since + SLACK < world.now;
        if self.known_to_break.is_some_and(is_known) && self.out.is_empty() {
            return Err(format!("{pod} reloaded a config that had broken a pod which is now gone"));
        }
        self.unsettled.insert(pod.to_owned(), Unsettled { began: world.now, has_refused, ..Unsettled::default() });
        self.turns += 1;
        Ok(())
    }

    fn believes_itself_unready(&self, pod: &str, unready_at: Time, now: Time) -> bool {
        self.out.get(pod).is_some_and(|out| out.from <= unready_at + SLACK && now <= out.to + SLACK)
    }

    fn note_a_config_that_breaks(&mut self, world: &World) {
        self.known_to_break.take_if(|(value, _)| *value != world.value);
        let has_failed_on_it = |member: &Member| {
            let turn = world.lease.record.turn_of(member.uid());
            member.value == Some(world.value) && turn.is_some_and(|turn| turn.failure().is_some())
        };
        if world.value.1 == Quality::Breaks && world.members().any(has_failed_on_it) {
            self.known_to_break.get_or_insert((world.value, world.now));
        }
    }

    fn note_proven_configs(&mut self, world: &World) {
        let before = std::mem::take(&mut self.running);
        for member in world.members().filter(|member| member.object.is_ready()) {
            let Some(value) = member.value else { continue };
            let since =
                before.get(member.uid()).filter(|(had, _)| *had == value).map_or(world.now, |(_, since)| *since);
            self.running.insert(member.uid().to_owned(), (value, since));
            if world.now + TICK * 2 >= since + SETTLE && !self.proven.contains(&value) {
                self.proven.push(value);
            }
        }
    }

    pub fn tick(&mut self, world: &World) {
        for member in world.members().filter(|member| !member.object.is_ready()) {
            self.unready_at.insert(member.uid().to_owned(), world.now);
        }
        self.note_a_config_that_breaks(world);
        self.note_proven_configs(world);
        self.unsettled.retain(|name, it| {
            let is_well = match world.mode {
                Mode::Group => {
                    let set = world.sets.iter().find(|set| set.object.metadata.name == *name);
                    set.filter(|set| !set.members.is_empty()).map(is_complete)
                }
                Mode::Reloads(_) | Mode::OneFirst => world
                    .members()
                    .find(|member| member.uid() == name)
                    .map(|member| member.object.is_ready() && (!it.has_refused || member.value == Some(world.value))),
            };
            let Some(is_well) = is_well else { return false };
            it.well_since = is_well.then(|| it.well_since.unwrap_or(world.now));
            it.ill_since = (!is_well).then(|| it.ill_since.unwrap_or(world.now));
            self.failures += u64::from(it.ill_since.is_some_and(|since| since + SLACK == world.now));
            it.well_since.is_none_or(|since| world.now + TICK * 2 < since + SETTLE)
        });
    }
}

fn is_complete(set: &Set) -> bool {
    let revision = set.object.spec.template.digest.to_string();
    set.members.iter().all(|member| member.object.is_ready() && revision_of(&member.object) == revision)
}
