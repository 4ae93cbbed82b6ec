//! The random things that people and failures do to the cluster.

use std::{rc::Rc, time::Duration};

use fastrand::Rng;

use super::{
    cluster::Cluster,
    faults::Fault,
    network::{Object, Outage},
    oracle::{Ending, Violation},
    replica::Replica,
    scenario::{IGNORED_KEY, RELEVANT_KEYS, Scenario, SourceId},
    server::{Identity, Server, Template, WorkloadStatus},
    time::{TICK, one_of},
};
use crate::workload::WorkloadKind;

/// One seed's cluster, and what is done to it.
pub struct History {
    pub cluster: Cluster,
    rng: Rng,
}

impl History {
    pub fn new(has_sidecar: bool, seed: u64, fault: Fault) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self { cluster: Cluster::new(Scenario::random(has_sidecar, &mut rng), fault, rng.fork()), rng }
    }

    /// Disturbs the cluster, ends all that would hold a change for ever, and lets it come to rest.
    pub fn play(&mut self) -> Result<Vec<Ending>, Violation> {
        for _ in 0..self.rng.usize(1..5) {
            self.cluster.run_for(one_of(&mut self.rng, &[1000, 3000, 8000, 15_000, 40_000]))?;
            // Faults hide where several things happen at once, so they come in bursts. Many bursts hit a pod that is
            // just starting, and most end in an edit.
            if self.rng.u8(..3) == 0 {
                self.replace_a_pod()?;
            }
            for _ in 0..self.rng.usize(..4) {
                self.disturb();
                self.pause()?;
            }
            for _ in 0..self.rng.choice([0, 1, 1, 1, 2]).unwrap() {
                self.edit();
                self.pause()?;
            }
        }
        self.restore();
        self.cluster.settle()
    }

    fn replace_a_pod(&mut self) -> Result<(), Violation> {
        if let Some(replica) = self.rng.choice(self.cluster.replicas.iter_mut()) {
            replica.pod.delete(&self.cluster.server);
        }
        self.cluster.run_for(one_of(&mut self.rng, &[1000, 2000, 3000]))
    }

    fn pause(&mut self) -> Result<(), Violation> {
        self.cluster.run_for(one_of(&mut self.rng, &[0, 250, 500, 1000, 2000, 4000]))
    }

    fn disturb(&mut self) {
        match self.rng.u8(..20) {
            0..=2 => self.edit(),
            3..=7 => self.change_the_workload(),
            8..=12 if let Some(leader) = &mut self.cluster.leader => {
                leader.disturb(&self.cluster.server, &mut self.rng);
            }
            _ => {
                let Cluster { replicas, server, .. } = &mut self.cluster;
                let replica = if self.rng.bool() { replicas.last_mut() } else { self.rng.choice(replicas.iter_mut()) };
                if let Some(replica) = replica {
                    disturb_a_pod(replica, server, &mut self.rng);
                }
            }
        }
    }

    fn edit(&mut self) {
        let (server, rng) = (&mut self.cluster.server, &mut self.rng);
        let source = any_source(&server.scenario, rng);
        let previous = server.data(source, server.live_revision(source).saturating_sub(1)).cloned();
        let Some(mut data) = server.live_data(source).cloned() else {
            let data = previous.filter(|_| rng.bool()).unwrap_or_else(|| [("a", rng.u8(..3))].into());
            return server.write_source(source, Some(data));
        };
        match rng.u8(..24) {
            0 => return server.write_source(source, None),
            1..=6 => data = previous.unwrap_or(data),
            7 | 8 => _ = data.remove("b"),
            9 | 10 => _ = data.insert(IGNORED_KEY, rng.u8(..)),
            _ => _ = data.insert(rng.choice(RELEVANT_KEYS).unwrap(), rng.u8(..3)),
        }
        server.write_source(source, Some(data));
    }

    fn change_the_workload(&mut self) {
        let (server, rng) = (&mut self.cluster.server, &mut self.rng);
        if !server.workload().exists {
            return adopt(server, rng.bool());
        }
        match rng.u8(..8) {
            0 => scale(server, rng.u32(..4)),
            1 => {
                server.note("the workload gets a new image");
                let stamp = server.workload().template.stamp.clone();
                let id = server.next_number();
                server.set_template(Rc::new(Template { id, image: id, stamp }));
            }
            2 => undo_a_rollout(server),
            3..=5 => suspend(server, !server.workload().is_suspended),
            _ => {
                server.note("the workload is deleted, and its pods are orphaned");
                server.write_workload(|workload| workload.exists = false);
            }
        }
    }

    fn restore(&mut self) {
        let server = &mut self.cluster.server;
        server.note("the disturbances end");
        if !server.workload().exists {
            adopt(server, self.rng.bool());
        }
        if server.workload().replicas == 0 {
            scale(server, 1);
        }
        if server.workload().is_suspended {
            suspend(server, false);
        }
        for source in SourceId::ALL {
            if server.live_data(source).is_none() {
                server.write_source(source, Some([("a", self.rng.u8(..3))].into()));
            }
        }
    }
}

fn any_source(scenario: &Scenario, rng: &mut Rng) -> SourceId {
    let used: Vec<SourceId> = SourceId::ALL.into_iter().filter(|source| scenario.uses(*source)).collect();
    rng.choice(used).unwrap()
}

fn scale(server: &mut Server, replicas: u32) {
    server.note(format_args!("the workload is scaled to {replicas}"));
    server.write_workload(|workload| {
        workload.replicas = replicas;
        workload.generation += 1;
    });
}

fn undo_a_rollout(server: &mut Server) {
    let mut templates = server.workloads.iter().map(|write| &write.state.template);
    if let Some(earlier) = templates.rfind(|template| template.id != server.workload().template.id).cloned() {
        server.note("the last rollout is undone");
        server.set_template(earlier);
    }
}

fn suspend(server: &mut Server, is_suspended: bool) {
    server.note(format_args!("reroll/suspend becomes {is_suspended}"));
    // Only a Deployment's generation counts changes of its annotations.
    let counts = server.scenario.kind == WorkloadKind::Deployment;
    server.write_workload(|workload| {
        workload.is_suspended = is_suspended;
        workload.generation += i64::from(counts);
    });
}

/// Creates the workload again. A StatefulSet adopts only pods that have its name.
fn adopt(server: &mut Server, renames: bool) {
    let uid = server.next_number();
    let renames = renames && server.scenario.kind != WorkloadKind::StatefulSet;
    let name = if renames { format!("app{uid}") } else { server.workload().identity.name.clone() };
    server.note(format_args!("the workload is created again as {name}"));
    server.write_workload(|workload| {
        (workload.identity, workload.exists) = (Identity { name, uid }, true);
        (workload.generation, workload.status) = (1, WorkloadStatus::default());
    });
}

fn disturb_a_pod(replica: &mut Replica, server: &Server, rng: &mut Rng) {
    let (name, now) = (replica.pod.name.clone(), server.now);
    let a_while = TICK * rng.u32(4..180);
    let backoff = one_of(rng, &[1000, 1000, 1000, 3000, 10_000, 30_000]);
    match rng.u8(..24) {
        0..=5 => {
            let app = rng.choice(&server.scenario.apps).filter(|app| !app.is_init);
            if let Some(app) = app {
                server.note(format_args!("{name}: {} crashes", app.name));
                replica.pod.kubelet.crash(app.name, backoff, now);
            }
        }
        6..=8 => {
            server.note(format_args!("{name}: the sidecar is killed"));
            replica.kill_the_sidecar(backoff, now);
        }
        9 => {
            server.note(format_args!("{name}: the sidecar is killed, and its baseline is lost"));
            replica.lose_the_baseline(backoff, now);
        }
        10 => {
            server.note(format_args!("{name}: a change of its labels releases it"));
            replica.pod.write(server, |state| (state.is_released, state.workload) = (true, None));
        }
        11 | 12 => {
            server.note(format_args!("{name}: reloads fail for twice {a_while:?}"));
            replica.pod.refuses_reloads_until = now + a_while * 2;
        }
        _ => disturb_the_network(replica, a_while, server, rng),
    }
}

fn disturb_the_network(replica: &mut Replica, duration: Duration, server: &Server, rng: &mut Rng) {
    let lag = Outage::Lagging(TICK * rng.u32(1..16));
    let outage = rng.choice([Outage::Denied, Outage::Broken, Outage::Frozen, lag]).unwrap();
    let objects = match rng.u8(..10) {
        0 => vec![Object::Origin],
        1 | 2 => vec![Object::Pod],
        3 | 4 => vec![Object::Workload],
        5..=8 => vec![Object::Source(any_source(&server.scenario, rng))],
        _ => [[Object::Pod, Object::Origin, Object::Workload], SourceId::ALL.map(Object::Source)].concat(),
    };
    server.note(format_args!("{}: {objects:?} is {outage:?} for {duration:?}", replica.pod.name));
    for object in objects {
        replica.pod.network.disturb(object, outage, server.now + duration);
    }
}
