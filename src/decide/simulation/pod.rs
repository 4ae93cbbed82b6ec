//! A pod: its kubelet, its application, and the real decision code behind watches that lag and break.

use std::{collections::VecDeque, time::Duration};

use fastrand::Rng;

use super::cluster::{Config, Server, TICK, Template, Way, whole_second};
use crate::{
    argocd::profile::PROFILES,
    decide::{
        PodJudge,
        baseline::timeline::Sighting,
        input::{Observation, ObservedSource, Trouble, WatchSubject},
        memory::Memory,
        outcome::{Command, Failure, Job, Patch},
        tests::{Fixture, source},
    },
    model::{clock::Time, digest::Digest, snapshot::Snapshot},
    policy::containers::Reach,
};

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// One run of the application's container.
#[derive(Clone, Copy)]
struct Run {
    started: Time,
    got: [Option<u8>; 2],
    /// The sidecar was running, and had heard of every edit.
    observed: bool,
}

/// What has been put on its way to the sidecar.
#[derive(Default)]
struct Sent {
    pod: Option<(Option<Time>, bool)>,
    generation: i64,
    config: Option<usize>,
    files: Option<usize>,
}

pub struct SimPod {
    pub name: u16,
    pub template: Template,
    pub gone: Option<Time>,
    pub wake: Option<Time>,
    pub notes: Vec<String>,
    rng: Rng,
    created: Time,
    run: Option<Run>,
    runs: Vec<Run>,
    next_start: Time,
    /// The config in the volume, and when it was written there.
    files: (usize, Time),
    sidecar: Option<PodJudge>,
    sidecar_start: Time,
    saved: Option<String>,
    released: bool,
    sent: Sent,
    /// A queue for each watch: pod, workload, source.
    queues: [VecDeque<(Time, Observation)>; 3],
    lag_until: Time,
    /// While the source's watch is down: since when, and until when.
    outage: Option<(Time, Time)>,
    heard_config: usize,
    heard_start: Option<Time>,
    /// The end of the latest time in which the sidecar kept no watch on the source, and the config it then read first.
    blind_until: Time,
    first_reading: (Time, usize),
}

impl SimPod {
    pub fn new(server: &Server, mut rng: Rng) -> Self {
        let now = server.now;
        let app_start = now + seconds(1) + TICK * rng.choice([0, 1, 2, 3, 30]).unwrap();
        Self {
            name: rng.u16(..),
            template: server.template.clone(),
            gone: None,
            wake: None,
            notes: vec!["created".into()],
            created: whole_second(now),
            run: None,
            runs: Vec::new(),
            next_start: app_start,
            files: (server.config().version, now),
            sidecar: None,
            sidecar_start: if server.shape.native { now + TICK * 2 } else { app_start + TICK * rng.u32(1..8) },
            saved: None,
            released: !server.shape.native,
            sent: Sent::default(),
            queues: Default::default(),
            lag_until: now,
            outage: None,
            heard_config: 0,
            heard_start: None,
            blind_until: now,
            first_reading: (now, 0),
            rng,
        }
    }

    pub fn runs(&self) -> Option<[Option<u8>; 2]> {
        self.run.map(|run| run.got)
    }

    pub fn delete(&mut self, now: Time) {
        self.gone.get_or_insert(now + TICK * self.rng.u32(1..12));
    }

    pub fn crash_application(&mut self, now: Time) {
        if self.run.take().is_some() {
            self.next_start = now + seconds(1) + TICK * self.rng.u32(..40);
        }
    }

    pub fn kill_sidecar(&mut self, now: Time) {
        if let Some(world) = self.sidecar.take() {
            self.saved = Some(serde_json::to_string(&world.memory).unwrap());
            self.sidecar_start = now + TICK * self.rng.u32(1..160);
            (self.sent, self.queues, self.outage, self.wake) = Default::default();
        }
    }

    pub fn lose_baseline(&mut self, now: Time) {
        self.kill_sidecar(now);
        self.saved = None;
    }

    pub fn break_watch(&mut self, now: Time) {
        if self.sidecar.is_some() && self.outage.is_none() && self.queues[2].is_empty() && self.sent.config.is_some() {
            self.outage = Some((now, now + TICK * self.rng.u32(1..160)));
            self.queues[2].push_back((now, Observation::Trouble(WatchSubject::Source(source()), Trouble::Unreachable)));
        }
    }

    pub fn lag(&mut self, now: Time) {
        self.lag_until = now + seconds(20);
    }

    pub fn is_idle(&self, server: &Server) -> bool {
        let files_are_fresh = server.shape.way != Way::Volume || self.files.0 == server.config().version;
        self.run.is_some()
            && self.gone.is_none()
            && self.is_caught_up()
            && self.queues.iter().all(VecDeque::is_empty)
            && files_are_fresh
    }

    fn is_caught_up(&self) -> bool {
        self.sidecar.is_some() && self.outage.is_none() && self.sent.config.is_some() && self.queues[2].is_empty()
    }

    pub fn believes_live(&self, server: &Server) -> [Option<u8>; 2] {
        server.configs[self.heard_config].relevant()
    }

    /// By all that the sidecar has heard, the pod runs the live config, and nothing happened that could blur that.
    pub fn is_sure_and_fresh(&self, server: &Server) -> bool {
        let Some(run) = self.runs.iter().find(|run| Some(whole_second(run.started)) == self.heard_start) else {
            return true;
        };
        // Whole seconds, the kubelet's lead, the longest lag, and a volume that the kubelet refreshes at each start.
        let near = |config: &Config| {
            config.version > 0
                && config.written + seconds(8) >= run.started
                && config.written <= run.started + seconds(2)
        };
        let was_blind = !run.observed
            || self.blind_until + seconds(4) >= run.started && self.blind_until > self.created + seconds(1);
        let files_blur = server.shape.way == Way::Volume
            && server.configs.iter().any(|config| {
                config.version > 0 && config.written + seconds(60) >= run.started && config.written <= run.started
            });
        run.got == self.believes_live(server) && !was_blind && !files_blur && !server.configs.iter().any(near)
    }

    /// The two documented limits of a pod whose start the sidecar did not see.
    pub fn is_excused(&self, server: &Server) -> bool {
        let Some(run) = self.run else { return false };
        let (first_read, first_config) = self.first_reading;
        let unseen = !run.observed || first_read > run.started;
        let removal =
            server.configs.iter().any(|config| config.by_removal && config.written + seconds(45) >= run.started);
        let stamped_for = self.template.stamp.as_ref().map(|stamp| stamp.2);
        let edited_back =
            first_read <= run.started + seconds(17) && stamped_for == Some(server.configs[first_config].relevant());
        unseen && (removal || edited_back)
    }

    pub fn tick(&mut self, server: &Server) -> Option<Patch> {
        let now = server.now;
        self.kubelet(server);
        let mut stirred = self.wake.is_some_and(|wake| wake <= now);
        if self.sidecar.is_none() && now >= self.sidecar_start {
            self.start_sidecar(server);
        }
        self.sidecar.as_ref()?;
        self.send(server);
        for index in 0..self.queues.len() {
            while let Some((_, observation)) = self.queues[index].pop_front_if(|(due, _)| *due <= now) {
                match &observation {
                    Observation::Source(_, live) => self.heard_config = live.sighting.version.parse().unwrap(),
                    Observation::Pod(Some(pod)) => {
                        self.heard_start = pod.starts().next().map(|(_, time)| time + server.subject.misread_starts_by);
                    }
                    _ => {}
                }
                self.sidecar.as_mut()?.observe(observation, now);
                stirred = true;
            }
        }
        if server.shape.way == Way::Volume && self.sent.files != Some(self.files.0) {
            let blind_since = self.sent.files.replace(self.files.0).is_none().then_some(Time::EPOCH);
            let files = Sighting { edited: Some(self.files.1), blind_since, ..sighting(&server.configs[self.files.0]) };
            self.sidecar.as_mut()?.observe(Observation::Volume("config".into(), files), now);
            stirred = true;
        }
        let step = self.sidecar.as_mut().filter(|_| stirred)?.step(now);
        self.released |= step.is_settled();
        self.wake = step.wake;
        step.orders
            .into_iter()
            .next()
            .map(|order| order.command)
            .map(|command| if let Command::Roll(patch) = command { patch } else { panic!("{command:?}") })
    }

    pub fn reply(&mut self, outcome: Result<(), Failure>, now: Time) {
        self.sidecar.as_mut().unwrap().finish(&Job::Roll, outcome.map(|()| Reach::Unknown), now);
        self.wake = Some(now);
    }

    fn kubelet(&mut self, server: &Server) {
        let (now, config) = (server.now, server.config());
        let starts =
            self.run.is_none() && now >= self.next_start && (self.released || now >= self.created + seconds(9));
        let refreshes = self.rng.u8(..if starts { 2 } else { 40 }) == 0 || now >= config.written + seconds(55);
        if refreshes && server.configs[self.files.0].data != config.data {
            self.files = (config.version, now);
        } else if refreshes {
            self.files.0 = config.version;
        }
        if starts {
            // The kubelet resolves env a moment before the start.
            let resolved = now - TICK * if server.shape.way == Way::Env { self.rng.u32(..2) } else { 0 };
            let from_api =
                server.configs.iter().rfind(|config| config.written <= resolved.max(self.first_reading.0)).unwrap();
            let got = if server.shape.way == Way::Volume { &server.configs[self.files.0] } else { from_api }.relevant();
            self.run =
                Some(Run { started: now, got, observed: self.is_caught_up() && self.heard_config == config.version });
            self.runs.extend(self.run);
            if let Some(sidecar) = &mut self.sidecar {
                sidecar.observe(Observation::Prepared(resolved), now);
            }
            self.notes.push(format!("starts with {got:?}"));
        }
    }

    fn start_sidecar(&mut self, server: &Server) {
        self.notes.push("sidecar starts".into());
        let memory = if let Some(saved) = &self.saved {
            serde_json::from_str(saved).unwrap()
        } else {
            self.first_reading = (server.now, server.config().version);
            Memory::new(self.name.to_string(), server.now)
        };
        let world = PodJudge::new(memory, &PROFILES, Duration::from_mins(10));
        self.sidecar = Some(world);
    }

    fn send(&mut self, server: &Server) {
        let now = server.now;
        let Server { shape, .. } = server;
        let fixture = |template: &Template| {
            let settings = [
                ("reroll/watch", "config: a, b"),
                ("reroll/debounce", shape.debounce),
                ("reroll/min-interval", shape.min_interval),
            ];
            let stamp = template.stamp.clone().map(|(checksum, last_change, _)| (checksum, last_change));
            Fixture {
                native: shape.native,
                env: shape.way == Way::Env,
                volume: shape.way == Way::Volume,
                stamp,
                ..Fixture::new(&settings)
            }
        };
        let digest = |template: &Template| Digest::of(format!("{template:?}"));
        // The first reading of each watch is a list, which does not lag.
        let lags = now < self.lag_until && self.sent.config.is_some();
        let mut due = || now + TICK * if lags { self.rng.u32(..16) } else { 0 };
        let status = (self.run.map(|run| whole_second(run.started)), self.gone.is_some());
        if self.sent.pod.replace(status) != Some(status) {
            let started = status.0.map(|started| started - server.subject.misread_starts_by);
            let due = due();
            self.queues[0].push_back((due, fixture(&self.template).pod(self.created, started, status.1)));
            self.queues[0].push_back((due, Fixture::origin(digest(&self.template))));
        }
        if std::mem::replace(&mut self.sent.generation, server.generation) != server.generation {
            let digests = digest(&server.template);
            self.queues[1]
                .push_back((due(), fixture(&server.template).workload(server.generation, server.replicas, digests)));
        }
        let (unsent, blind_since) = match (self.outage, self.sent.config) {
            (Some((_, until)), _) if now < until => return,
            (None, Some(sent)) => (&server.configs[sent + 1..], None),
            (outage, _) => {
                self.blind_until = now;
                (std::slice::from_ref(server.config()), Some(outage.map_or(Time::EPOCH, |(since, _)| since)))
            }
        };
        for config in unsent {
            let live =
                ObservedSource { sighting: Sighting { blind_since, ..sighting(config) }, ..ObservedSource::default() };
            self.queues[2]
                .push_back((if blind_since.is_some() { now } else { due() }, Observation::Source(source(), live)));
        }
        (self.outage, self.sent.config) = (None, Some(server.config().version));
    }
}

fn sighting(config: &Config) -> Sighting {
    let pairs: Vec<_> = config.data.iter().map(|(key, value)| (*key, value.to_string())).collect();
    let keys = Snapshot::of(&pairs.iter().map(|(key, value)| (*key, value.as_str())).collect::<Vec<_>>());
    Sighting {
        keys: Some(keys),
        version: config.version.to_string(),
        edited: Some(config.edited),
        ..Sighting::default()
    }
}
