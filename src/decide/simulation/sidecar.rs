//! One run of the sidecar: the real reconciler, in a loop like the real one's.

use std::time::Duration;

use super::{
    effects::Effects,
    faults::Fault,
    observers::{Look, Observers},
    oracle::{self, Violation},
    pod::Pod,
    server::Server,
};
use crate::{
    argocd::profile::PROFILES,
    decide::{
        SidecarReconciler,
        memory::Memory,
        output::{Command, Order},
    },
    model::clock::Time,
    policy::{containers::Reach, form::Form},
};

pub struct Sidecar {
    reconciler: SidecarReconciler,
    observers: Observers,
    /// Given in the last tick, and carried out in this one. The cluster can change in between.
    orders: Vec<Order>,
    started: Time,
    /// In true time.
    pub wake: Option<Time>,
    /// The value of `reroll_stale`.
    pub reports_stale: bool,
}

impl Sidecar {
    pub fn start(baseline_file: Option<&str>, pod: &Pod, now: Time) -> Self {
        let memory = match baseline_file {
            Some(text) => serde_json::from_str(text).unwrap(),
            None => Memory::new(pod.name.clone(), pod.clock.shows(now)),
        };
        Self {
            reconciler: SidecarReconciler::new(memory, &PROFILES, Form::Sidecar, Duration::from_mins(10)),
            observers: Observers::default(),
            orders: Vec::new(),
            started: now,
            wake: Some(now),
            reports_stale: false,
        }
    }

    pub fn baseline_file(&self) -> String {
        serde_json::to_string(&self.reconciler.pod.memory).unwrap()
    }

    /// Whether it will do nothing before `wake`.
    pub fn is_idle(&self, pod: &Pod, server: &Server) -> bool {
        self.orders.is_empty() && self.observers.are_idle(pod, server)
    }

    pub fn tick(&mut self, world: &mut Effects<'_>, fault: Fault) -> Result<(), Violation> {
        let has_acted = self.act(world, fault)?;
        let has_observed = self.observe(world, fault);
        if has_acted || has_observed || self.wake.is_some_and(|wake| wake <= world.server.now) {
            self.decide(world, fault)?;
        }
        Ok(())
    }

    fn act(&mut self, world: &mut Effects<'_>, fault: Fault) -> Result<bool, Violation> {
        let orders = std::mem::take(&mut self.orders);
        for order in &orders {
            let outcome = fault.alter_outcome(world.perform(order)?);
            let job = order.command.job();
            world.server.note(format_args!("{}: {job:?} gives {outcome:?}", world.pod.name));
            if matches!((&order.command, &outcome), (Command::Locate(_), Ok(Reach::Only(_)))) {
                world.told.has_found_the_process = true;
            }
            self.reconciler.finish(&job, outcome, world.pod.clock.shows(world.server.now));
        }
        Ok(!orders.is_empty())
    }

    fn observe(&mut self, world: &mut Effects<'_>, fault: Fault) -> bool {
        let (server, pod) = (&*world.server, &*world.pod);
        let mut look = Look { server, manifest: world.manifest, pod, told: world.told, observations: Vec::new() };
        self.observers.poll(&mut look);
        let has_observed = !look.observations.is_empty();
        for observation in look.observations {
            fault.alter_memory(&mut self.reconciler.pod.memory, &observation);
            for observation in fault.alter_observation(observation, self.started, pod, server) {
                self.reconciler.observe(observation, pod.clock.shows(server.now));
            }
        }
        has_observed
    }

    fn decide(&mut self, world: &mut Effects<'_>, fault: Fault) -> Result<(), Violation> {
        let (server, pod) = (&*world.server, &mut *world.pod);
        let mut step = self.reconciler.step(pod.clock.shows(server.now));
        fault.alter_step(&mut step, pod);
        self.observers.follow(self.reconciler.wanted(), server.now);
        self.wake = step.wake.map(|wake| pod.clock.when_it_shows(wake));
        if step.is_settled() {
            pod.kubelet.end_the_hook(server.now);
            world.told.hook_ends = world.told.hook_ends.min(server.now);
        }

        let was_stale = std::mem::replace(&mut self.reports_stale, step.stale_since().is_some());
        if was_stale != self.reports_stale {
            server.note(format_args!("{}: reports {}", pod.name, if was_stale { "fresh" } else { "stale" }));
        }
        if was_stale && !self.reports_stale {
            oracle::check_a_report_of_fresh(pod, world.told, server)?;
        }
        for order in &step.orders {
            oracle::check_an_order(&order.command, pod, world.told, server, &mut world.counts.justified)?;
        }
        self.orders = step.orders;
        Ok(())
    }
}
