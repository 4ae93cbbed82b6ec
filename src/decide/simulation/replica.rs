//! A pod together with its sidecar, which comes and goes with its container.

use std::time::Duration;

use super::{
    effects::{Counts, Effects},
    faults::Fault,
    kubelet::LONGEST_HOOK,
    objects::Manifest,
    oracle::Violation,
    pod::Pod,
    server::Server,
    sidecar::Sidecar,
    told::Told,
};
use crate::model::{clock::Time, pod::SIDECAR};

pub struct Replica {
    pub pod: Pod,
    pub sidecar: Option<Sidecar>,
    pub told: Told,
    baseline_file: Option<String>,
}

impl Replica {
    pub fn new(pod: Pod) -> Self {
        Self { pod, sidecar: None, told: Told::default(), baseline_file: None }
    }

    pub fn kill_the_sidecar(&mut self, backoff: Duration, now: Time) {
        if let Some(sidecar) = self.sidecar.take() {
            self.baseline_file = Some(sidecar.baseline_file());
            self.told.has_found_the_process = false;
            self.pod.kubelet.crash(SIDECAR, backoff, now);
        }
    }

    pub fn lose_the_baseline(&mut self, backoff: Duration, now: Time) {
        self.kill_the_sidecar(backoff, now);
        (self.baseline_file, self.told) = Default::default();
    }

    pub fn is_idle(&self, server: &Server) -> bool {
        let sidecar_is_idle = self.sidecar.as_ref().is_some_and(|sidecar| sidecar.is_idle(&self.pod, server));
        self.pod.is_idle(server) && (sidecar_is_idle || !server.scenario.has_sidecar)
    }

    pub fn tick(
        &mut self,
        server: &mut Server,
        manifest: &Manifest,
        counts: &mut Counts,
        fault: Fault,
    ) -> Result<(), Violation> {
        self.pod.tick(server);
        if self.sidecar.is_none() && self.pod.kubelet.is_running(SIDECAR) {
            if self.baseline_file.is_none() {
                self.told.hook_ends = server.now + LONGEST_HOOK;
            }
            self.sidecar = Some(Sidecar::start(self.baseline_file.as_deref(), &self.pod, server.now));
        }
        let Some(sidecar) = &mut self.sidecar else { return Ok(()) };
        sidecar.tick(&mut Effects { server, manifest, pod: &mut self.pod, told: &mut self.told, counts }, fault)
    }
}
