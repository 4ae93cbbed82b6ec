//! A ConfigMap, a Deployment and its controller, in simulated time.

use std::{collections::BTreeMap, fmt::Write, time::Duration};

use fastrand::Rng;

use super::{Subject, pod::SimPod};
use crate::{
    decide::outcome::{Failure, Patch},
    model::clock::Time,
};

pub const TICK: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Env,
    Volume,
    Api,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub recreate: bool,
    pub native: bool,
    pub way: Way,
    pub debounce: &'static str,
    pub min_interval: &'static str,
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub data: BTreeMap<&'static str, u8>,
    pub version: usize,
    /// As `managedFields` shows it: in whole seconds, and not moved by a removal.
    pub edited: Time,
    pub written: Time,
    pub by_removal: bool,
}

impl Config {
    pub fn relevant(&self) -> [Option<u8>; 2] {
        ["a", "b"].map(|key| self.data.get(key).copied())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub image: u32,
    /// The checksum, the last change, and the relevant keys that they were made for.
    pub stamp: Option<(String, String, [Option<u8>; 2])>,
}

/// What the API server holds.
pub struct Server {
    pub shape: Shape,
    pub subject: Subject,
    pub now: Time,
    pub configs: Vec<Config>,
    pub template: Template,
    pub replicas: u32,
    pub generation: i64,
}

impl Server {
    pub fn config(&self) -> &Config {
        self.configs.last().unwrap()
    }
}

pub struct Cluster {
    server: Server,
    rng: Rng,
    earlier_template: Option<Template>,
    log: String,
    pub pods: Vec<SimPod>,
    pub rollouts: u64,
    pub excused: usize,
}

pub fn whole_second(time: Time) -> Time {
    Time(jiff::Timestamp::from_second(time.unix_seconds()).unwrap())
}

impl Cluster {
    pub fn new(shape: Shape, subject: Subject, mut rng: Rng) -> Self {
        let now = Time::EPOCH + Duration::from_secs(1000);
        let configs =
            vec![Config { data: [("a", 0), ("b", 0)].into(), edited: now, written: now, ..Config::default() }];
        let server = Server {
            shape,
            subject,
            now,
            configs,
            template: Template::default(),
            replicas: rng.u32(1..4),
            generation: 1,
        };
        Self {
            server,
            rng,
            earlier_template: None,
            log: format!("{shape:?}\n"),
            pods: Vec::new(),
            rollouts: 0,
            excused: 0,
        }
    }

    fn note(&mut self, what: &str) {
        writeln!(self.log, "{:8.2} {what}", self.server.now.since(Time::EPOCH).as_secs_f64()).unwrap();
    }

    fn fault<T>(&self, what: &str) -> Result<T, String> {
        Err(format!("{what}\n{}", self.log))
    }

    pub fn edit(&mut self, key: &'static str, value: Option<u8>) {
        let mut data = self.server.config().data.clone();
        match value {
            Some(value) => data.insert(key, value),
            None => data.remove(key),
        };
        self.write(data);
    }

    pub fn revert(&mut self) {
        if let Some(before) = self.server.configs.iter().nth_back(1) {
            self.write(before.data.clone());
        }
    }

    fn write(&mut self, data: BTreeMap<&'static str, u8>) {
        let (old, now) = (self.server.config(), self.server.now);
        if data != old.data {
            let by_removal = data.iter().all(|(key, value)| old.data.get(key) == Some(value));
            let edited = if by_removal { old.edited } else { whole_second(now) };
            let config = Config { data, version: old.version + 1, edited, written: now, by_removal };
            self.note(&format!("edit {:?}", config.data));
            self.server.configs.push(config);
        }
    }

    pub fn scale(&mut self, replicas: u32) {
        self.note(&format!("scale to {replicas}"));
        self.server.replicas = replicas;
        self.server.generation += 1;
    }

    pub fn change_template(&mut self) {
        self.note("new image");
        let image = self.rng.u32(..);
        self.set_template(Template { image, ..self.server.template.clone() });
    }

    pub fn undo_rollout(&mut self) {
        if let Some(earlier) = self.earlier_template.take() {
            self.note("undo");
            self.set_template(earlier);
        }
    }

    fn set_template(&mut self, template: Template) {
        self.earlier_template = Some(std::mem::replace(&mut self.server.template, template));
        self.server.generation += 1;
    }

    pub fn with_a_pod(&mut self, what: &str, fault: fn(&mut SimPod, Time)) {
        if let Some(index) = self.rng.choice(0..self.pods.len()) {
            self.note(&format!("{what} in pod {}", self.pods[index].name));
            fault(&mut self.pods[index], self.server.now);
        }
    }

    pub fn run_for(&mut self, duration: Duration) -> Result<(), String> {
        let end = self.server.now + duration;
        while self.server.now < end {
            self.tick()?;
        }
        Ok(())
    }

    pub fn run_until_quiet(&mut self) -> Result<(), String> {
        if self.server.replicas == 0 {
            self.scale(1);
        }
        let give_up = self.rollouts + 10;
        loop {
            self.run_for(Duration::from_secs(2))?;
            if self.rollouts > give_up {
                return self.fault("it never gets quiet");
            }
            let rolled_out = self.pods.len() == self.server.replicas as usize
                && self.pods.iter().all(|pod| pod.template == self.server.template);
            if rolled_out && self.pods.iter().all(|pod| pod.is_idle(&self.server)) {
                let Some(wake) = self.pods.iter().filter_map(|pod| pod.wake).min() else { break };
                self.server.now = self.server.now.max(whole_second(wake));
            }
        }
        let live = self.server.config().relevant();
        for pod in self.pods.iter().filter(|pod| pod.runs() != Some(live)) {
            if !pod.is_excused(&self.server) {
                return self.fault(&format!("missed: pod {} runs {:?}, and {live:?} is live", pod.name, pod.runs()));
            }
            self.excused += 1;
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<(), String> {
        self.server.now = self.server.now + TICK;
        self.control();
        for index in 0..self.pods.len() {
            let patch = self.pods[index].tick(&self.server);
            for note in std::mem::take(&mut self.pods[index].notes) {
                self.note(&format!("pod {}: {note}", self.pods[index].name));
            }
            if let Some(patch) = patch {
                let outcome = self.patch(index, patch)?;
                let lost = self.rng.u8(..8) == 0;
                self.pods[index]
                    .reply(if lost { Err(Failure::Unanswered(String::new(), None)) } else { outcome }, self.server.now);
            }
        }
        Ok(())
    }

    fn patch(&mut self, index: usize, patch: Patch) -> Result<Result<(), Failure>, String> {
        if patch.generation != self.server.generation {
            return Ok(Err(Failure::Outdated));
        }
        let pod = &self.pods[index];
        if pod.template != self.server.template {
            return self.fault(&format!("an old pod patched: {}", pod.name));
        }
        if pod.is_sure_and_fresh(&self.server) {
            return self.fault(&format!("needless: pod {} patched", pod.name));
        }
        let stamp = Some((patch.checksum, patch.last_change, pod.believes_live(&self.server)));
        self.note(&format!("pod {} patches", self.pods[index].name));
        self.set_template(Template { stamp, ..self.server.template.clone() });
        self.rollouts += 1;
        Ok(Ok(()))
    }

    /// A rolling update adds one pod, and removes an old one once that has started. A recreate removes all first.
    fn control(&mut self) {
        let server = &self.server;
        self.pods.retain(|pod| pod.gone.is_none_or(|gone| server.now < gone));
        let wanted = server.replicas as usize;
        let alive = |current: bool| -> Vec<usize> {
            let pods = self.pods.iter().enumerate();
            pods.filter(|(_, pod)| pod.gone.is_none() && (pod.template == server.template) == current)
                .map(|(index, _)| index)
                .collect()
        };
        let (current, old) = (alive(true), alive(false));
        let started = current.iter().filter(|index| self.pods[**index].runs().is_some()).count();
        let (remove, add) = if server.shape.recreate {
            (old.first(), self.pods.iter().all(|pod| pod.template == server.template))
        } else {
            (old.first().filter(|_| started + old.len() > wanted), current.len() + old.len() <= wanted)
        };
        if let Some(index) = current.get(wanted).or(remove) {
            self.pods[*index].delete(server.now);
        }
        if add && current.len() < wanted {
            self.pods.push(SimPod::new(server, self.rng.fork()));
        }
    }
}
