//! The whole simulated cluster, and the passing of time in it.

use std::time::Duration;

use fastrand::Rng;

use super::{
    controller,
    effects::Counts,
    faults::Fault,
    leader::{Leader, World},
    leader_oracle,
    objects::Manifest,
    oracle::{self, Ending, Kind, Violation},
    pod::Pod,
    replica::Replica,
    scenario::Scenario,
    server::Server,
    time::{TICK, seconds},
};

/// Once the disturbances have ended, this many rollouts must be enough.
const MOST_ROLLOUTS_TO_SETTLE: u64 = 5;
const MOST_ROUNDS_TO_SETTLE: u32 = 500;
/// A patch that the Role denies is tried for ever. All else has happened by this time.
const RETRIES_OF_A_DENIED_PATCH: Duration = Duration::from_mins(4);

pub struct Cluster {
    pub server: Server,
    pub replicas: Vec<Replica>,
    /// Set if the pods have no sidecar.
    pub leader: Option<Leader>,
    pub counts: Counts,
    manifest: Manifest,
    fault: Fault,
    rng: Rng,
}

impl Cluster {
    pub fn new(scenario: Scenario, fault: Fault, mut rng: Rng) -> Self {
        let manifest = Manifest::of(&scenario);
        let server = Server::new(scenario, rng.choice([1, 1, 1, 2, 2, 3]).unwrap());
        let leader = (!server.scenario.has_sidecar).then(|| Leader::new(&server));
        Self { server, leader, replicas: Vec::new(), counts: Counts::default(), manifest, fault, rng }
    }

    pub fn run_for(&mut self, duration: Duration) -> Result<(), Violation> {
        let end = self.server.now + duration;
        while self.server.now < end {
            self.tick()?;
        }
        Ok(())
    }

    /// Runs until nothing more will happen, and then judges each of the workload's pods.
    pub fn settle(&mut self) -> Result<Vec<Ending>, Violation> {
        let most_rollouts = self.counts.rollouts + MOST_ROLLOUTS_TO_SETTLE;
        let last_retry = self.server.now + RETRIES_OF_A_DENIED_PATCH;
        for _ in 0..MOST_ROUNDS_TO_SETTLE {
            self.run_for(seconds(1))?;
            if self.counts.rollouts > most_rollouts {
                break;
            }
            if !self.is_idle() {
                continue;
            }
            let wake = self.replicas.iter().filter_map(|replica| replica.sidecar.as_ref()?.wake).min();
            let wake = wake.or(self.leader.as_ref().and_then(Leader::wake));
            let Some(wake) = wake.filter(|wake| self.server.scenario.may_patch || *wake < last_retry) else {
                return self.owned().map(|replica| self.judge(replica)).collect();
            };
            let idle_seconds = wake.since(self.server.now).as_secs();
            self.server.now = self.server.now + seconds(idle_seconds);
        }
        Err(Violation { kind: Kind::NeverQuiet, what: "the cluster does not come to rest".into() })
    }

    fn judge(&self, replica: &Replica) -> Result<Ending, Violation> {
        if let Some(leader) = &self.leader {
            return leader_oracle::check_the_end(&replica.pod, &leader.heard, &self.server);
        }
        let reports_stale = replica.sidecar.as_ref().is_some_and(|sidecar| sidecar.reports_stale);
        oracle::check_the_end(&replica.pod, &replica.told, reports_stale, &self.server)
    }

    fn owned(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(|replica| !replica.pod.state().is_released)
    }

    fn is_idle(&self) -> bool {
        let workload = self.server.workload();
        let is_rolled_out = workload.status.observed_generation == workload.generation
            && self.owned().count() == workload.replicas as usize
            && self.owned().all(|replica| replica.pod.has_the_current_template(&self.server));
        is_rolled_out
            && self.leader.as_ref().is_none_or(|leader| leader.is_idle(&self.server))
            && self.owned().all(|replica| replica.is_idle(&self.server))
    }

    fn tick(&mut self) -> Result<(), Violation> {
        let now = self.server.now + TICK;
        self.server.now = now;
        self.replicas.retain(|replica| replica.pod.gone.is_none_or(|gone| now < gone));
        // The controller takes a moment to notice a change.
        let pods = self.replicas.iter_mut().map(|replica| &mut replica.pod);
        if self.rng.bool() && controller::reconcile(&mut self.server, pods) {
            self.replicas.push(Replica::new(Pod::new(&self.server, self.rng.fork())));
        }
        for replica in &mut self.replicas {
            replica.tick(&mut self.server, &self.manifest, &mut self.counts, self.fault)?;
        }
        let Some(leader) = &mut self.leader else { return Ok(()) };
        let pods: Vec<&Pod> = self.replicas.iter().map(|replica| &replica.pod).collect();
        leader.tick(
            &mut World { server: &mut self.server, manifest: &self.manifest, pods: &pods, counts: &mut self.counts },
            self.fault,
        )
    }
}
