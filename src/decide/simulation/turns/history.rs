//! The random things that people and failures do to those that take turns.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;

use super::{
    agent::{Agent, Mishap, Stage, TurnFault},
    referee::Referee,
    world::{Mode, Quality, Value, World},
};
use crate::decide::simulation::time::{Period, TICK, one_of, seconds};

/// The longest that the last edit may take to reach everyone. Slow pods and the backoff of a restart loop add up.
const TIME_TO_DELIVER: Duration = Duration::from_mins(30);

pub struct TurnHistory {
    pub world: World,
    pub referee: Referee,
    agents: BTreeMap<String, Agent>,
    fault: TurnFault,
    rng: Rng,
}

impl TurnHistory {
    pub fn new(seed: u64, fault: TurnFault) -> Self {
        let mut rng = Rng::with_seed(seed);
        let world = if rng.bool() {
            let mode = rng.choice([Mode::OneFirst, Mode::Reloads(1), Mode::Reloads(2)]).unwrap();
            World::new(mode, &[rng.u32(2..6)])
        } else {
            World::new(Mode::Group, &(0..rng.u8(2..4)).map(|_| rng.u32(1..3)).collect::<Vec<_>>())
        };
        Self { world, referee: Referee::default(), agents: BTreeMap::new(), fault, rng }
    }

    /// An error says which promise was broken.
    pub fn play(&mut self) -> Result<(), String> {
        self.deliver()?;
        let mut last_good = self.world.value;
        for _ in 0..self.rng.usize(1..4) {
            let quality = self.rng.choice([Quality::Good, Quality::Breaks, Quality::Breaks, Quality::Refused]).unwrap();
            let value = if self.rng.u8(..5) == 0 { last_good } else { Value(self.world.next_number(), quality) };
            last_good = if value.1 == Quality::Good { value } else { last_good };
            self.world.set_value(value);
            for _ in 0..self.rng.usize(..3) {
                self.pause(&[1000, 1500, 2000, 2250, 4000, 15_000])?;
                self.disturb();
            }
            self.pause(&[500, 4000, 20_000, 70_000])?;
        }
        let fix = Value(self.world.next_number(), Quality::Good);
        self.world.set_value(fix);
        self.deliver()
    }

    fn pause(&mut self, millis: &[u64]) -> Result<(), String> {
        let end = self.world.now + one_of(&mut self.rng, millis);
        while self.world.now < end {
            self.tick()?;
        }
        Ok(())
    }

    /// Runs until every pod is Ready with the live config.
    fn deliver(&mut self) -> Result<(), String> {
        let end = self.world.now + TIME_TO_DELIVER;
        while self.world.now < end {
            self.pause(&[5000])?;
            if self.world.members().all(|it| it.object.is_ready() && it.value == Some(self.world.value)) {
                return Ok(());
            }
        }
        Err("the last edit never reached every pod".into())
    }

    /// Most often it hits whoever has the turn.
    fn disturb(&mut self) {
        let holder =
            self.world.lease.record.turns.first().filter(|_| self.rng.u8(..4) > 0).map(|turn| turn.uid.clone());
        let is_the_holder = |uid: &str| holder.as_deref() == Some(uid);
        let sets = &self.world.sets;
        let set = sets.iter().position(|set| is_the_holder(&set.object.metadata.uid));
        let set = set.unwrap_or_else(|| self.rng.usize(..sets.len()));
        let members = &sets[set].members;
        let Some(any_member) = self.rng.choice(0..members.len()) else { return };
        let member = members.iter().position(|member| is_the_holder(member.uid())).unwrap_or(any_member);
        let pod = members[member].uid().to_owned();
        match self.rng.u8(..8) {
            0 | 1 => {
                self.world.note(&format!("{pod} is deleted"));
                self.world.sets[set].members.remove(member);
            }
            2 => {
                let replicas = self.rng.u32(..4);
                self.world.note(&format!("set{set} is scaled to {replicas}"));
                self.world.change_the_spec(set, |workload| workload.spec.replicas = Some(replicas));
            }
            _ => self.put_out_of_action(&pod),
        }
    }

    fn put_out_of_action(&mut self, pod: &str) {
        let Some(agent) = self.agents.get_mut(pod).filter(|agent| agent.mishap.is_none()) else { return };
        let mishap = self.rng.choice([Mishap::Frozen, Mishap::CutOff, Mishap::Killed]).unwrap();
        let duration = seconds(self.rng.choice([2, 20, 34, 38, 42, 90]).unwrap());
        agent.mishap = Some((mishap, self.world.now + duration));
        self.referee.note_mishap(pod, Period { from: self.world.now, to: self.world.now + duration });
        self.world.note(&format!("the sidecar of {pod} is {mishap:?} for {duration:?}"));
    }

    fn tick(&mut self) -> Result<(), String> {
        let Self { world, referee, agents, fault, rng } = self;
        world.now = world.now + TICK;
        world.tick(rng);
        referee.tick(world);
        for set in 0..world.sets.len() {
            for member in 0..world.sets[set].members.len() {
                let (pod, now) = (&world.sets[set].members[member], world.now);
                if now >= pod.scheduled {
                    let agent =
                        agents.entry(pod.uid().into()).or_insert_with(|| Agent::new(pod.uid(), now, rng.fork()));
                    agent.tick(&mut Stage { world, referee, set, member, fault: *fault })?;
                }
            }
        }
        Ok(())
    }
}
