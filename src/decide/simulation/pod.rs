//! One pod: its object on the API server, and its node.

use std::rc::Rc;

use fastrand::Rng;

use super::{
    kubelet::Kubelet,
    network::Network,
    server::{Identity, Server, Template, Written},
    time::{NodeClock, TICK, one_of},
};
use crate::model::clock::Time;

/// The parts of the pod's object that change.
#[derive(Clone)]
pub struct PodState {
    /// The workload that controls the pod, itself or through a ReplicaSet. `None` while the pod is an orphan.
    pub workload: Option<Identity>,
    /// A change of its labels has taken it out of its workload for good.
    pub is_released: bool,
    pub is_terminating: bool,
    /// For each of the kubelet's runs that the status shows: whether it has finished.
    pub runs: Vec<bool>,
}

pub struct Pod {
    pub name: String,
    pub template: Rc<Template>,
    pub created: Time,
    pub states: Vec<Written<PodState>>,
    pub kubelet: Kubelet,
    pub clock: NodeClock,
    pub network: Network,
    /// Until then, its programs answer an HTTP reload with an error, and cannot be signalled.
    pub refuses_reloads_until: Time,
    /// When a terminating pod is gone.
    pub gone: Option<Time>,
    /// When the kubelet next reports a status that has changed.
    status_due: Option<Time>,
    pub rng: Rng,
}

impl Pod {
    pub fn new(server: &Server, mut rng: Rng) -> Self {
        let workload = server.workload();
        let owner = Some(workload.identity.clone());
        let state = PodState { workload: owner, is_released: false, is_terminating: false, runs: Vec::new() };
        let pod = Self {
            name: format!("pod-{}", server.next_number()),
            template: Rc::clone(&workload.template),
            created: server.now,
            states: vec![server.written(state)],
            kubelet: Kubelet::new(server, rng.fork()),
            clock: NodeClock::random(&mut rng),
            network: Network::default(),
            refuses_reloads_until: server.now,
            gone: None,
            status_due: None,
            rng,
        };
        server.note(format_args!("{} is created, with {:?}", pod.name, pod.clock));
        pod
    }

    pub fn state(&self) -> &PodState {
        &self.states.last().unwrap().state
    }

    pub fn write(&mut self, server: &Server, change: impl FnOnce(&mut PodState)) {
        let mut state = self.state().clone();
        change(&mut state);
        self.states.push(server.written(state));
    }

    pub fn has_the_current_template(&self, server: &Server) -> bool {
        self.template.id == server.workload().template.id
    }

    pub fn delete(&mut self, server: &Server) {
        if self.gone.is_none() {
            server.note(format_args!("{} is deleted", self.name));
            self.gone = Some(server.now + TICK * self.rng.u32(1..12));
            self.write(server, |state| state.is_terminating = true);
        }
    }

    /// Whether nothing is under way or wrong in the pod.
    pub fn is_idle(&self, server: &Server) -> bool {
        self.gone.is_none()
            && self.status_due.is_none()
            && self.network.is_healthy()
            && server.now >= self.refuses_reloads_until
            && self.kubelet.is_ready(server)
            && self.kubelet.has_live_files(server)
    }

    pub fn tick(&mut self, server: &Server) {
        self.network.tick(server.now);
        if let Some(run) = self.kubelet.tick(server) {
            let (container, took, config) = (run.container, run.started.since(run.prepared), &run.config);
            server.note(format_args!(
                "{}: {container} starts, {took:?} after its preparation, with {config:?}",
                self.name
            ));
        }
        self.report_the_status(server);
    }

    fn report_the_status(&mut self, server: &Server) {
        let runs = self.kubelet.runs.iter().map(|run| run.finished.is_some());
        if self.status_due.is_none() && !runs.clone().eq(self.state().runs.iter().copied()) {
            self.status_due = Some(server.now + one_of(&mut self.rng, &[0, 250, 1500]));
        }
        if self.status_due.take_if(|due| server.now >= *due).is_some() {
            let runs = runs.collect();
            self.write(server, |state| state.runs = runs);
        }
    }
}
