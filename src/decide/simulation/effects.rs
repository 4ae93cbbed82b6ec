//! Carries out the reconciler's orders on the simulated cluster.

use std::rc::Rc;

use super::{
    network::Object,
    objects::{self, Manifest},
    oracle::{self, Justified, Violation},
    pod::Pod,
    scenario::{MAIN_APP, SourceId},
    server::Server,
    told::Told,
    watch::some_access,
};
use crate::{
    decide::{
        in_force::WrittenSettings,
        output::{Command, Failure, Order, Outcome, Patch, Precondition, Reversal},
        work::ReloadReceiver,
    },
    policy::{action::Reload, containers::Reach},
};

/// How often each thing really happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub rollouts: u64,
    pub reverts: u64,
    pub reloads: u64,
    pub failed_reloads: u64,
    /// Orders that were dropped because what they expected no longer held, or could not be read.
    pub unconfirmed: u64,
    pub justified: Justified,
}

pub struct Effects<'a> {
    pub server: &'a mut Server,
    pub manifest: &'a Manifest,
    pub pod: &'a mut Pod,
    pub told: &'a mut Told,
    pub counts: &'a mut Counts,
}

impl Effects<'_> {
    pub fn perform(&mut self, order: &Order) -> Result<Outcome, Violation> {
        if let Err(failure) = order.preconditions.iter().try_for_each(|precondition| self.confirm(precondition)) {
            self.counts.unconfirmed += 1;
            return Ok(Err(failure));
        }
        match &order.command {
            Command::Roll(patch) => self.patch(patch),
            Command::Revert(reversal) => self.revert(reversal),
            Command::Evict { .. } => panic!("a sidecar evicted a pod"),
            Command::WriteLease(_) => panic!("a workload without turns wrote to a Lease"),
            Command::Reload(receiver, reload) => self.reload(receiver, reload),
            Command::Locate(_) if self.pod.kubelet.is_running(MAIN_APP) => Ok(Ok(only(MAIN_APP))),
            Command::Locate(_) | Command::Sync(_) => Ok(Ok(Reach::Unknown)),
        }
    }

    /// Asks the server itself, so a frozen or lagging watch does not matter.
    fn confirm(&self, precondition: &Precondition) -> Result<(), Failure> {
        let (object, is_met) = match precondition {
            Precondition::Settings(name, digest) => {
                let workload = self.server.workload_named(&name.name).map(|state| self.manifest.workload(state));
                (Object::Workload, workload.is_some_and(|workload| WrittenSettings::of(&workload).digest() == *digest))
            }
            Precondition::Version(source, version) => {
                let id = SourceId::by_name(&source.name);
                (Object::Source(id), self.server.sources[&id].last().unwrap().version.to_string() == *version)
            }
            Precondition::Controller { uid, .. } => {
                let controller = objects::controller_of(self.pod, self.pod.state(), self.server);
                (Object::Pod, controller.is_some_and(|controller| controller.uid == *uid))
            }
            other => panic!("a workload without turns expects {other:?}"),
        };
        if !self.pod.network.can_get(object) {
            return Err(Failure::Unconfirmed(format!("{object:?} could not be read")));
        }
        if is_met { Ok(()) } else { Err(Failure::Outdated) }
    }

    /// Whether a patch for this state of the workload may land.
    fn admit(&self, name: &str, uid: &str, generation: i64) -> Result<(), Failure> {
        if !self.server.scenario.may_patch {
            return Err(Failure::Denied(some_access()));
        }
        if self.server.passes_the_tests(name, uid, generation) { Ok(()) } else { Err(Failure::Outdated) }
    }

    fn revert(&mut self, reversal: &Reversal) -> Result<Outcome, Violation> {
        if let Err(failure) = self.admit(&reversal.workload.name, &reversal.uid, reversal.generation) {
            return Ok(Err(failure));
        }
        oracle::check_a_revert(reversal, self.pod, self.server)?;
        self.server.set_template(Rc::clone(&self.pod.template));
        self.counts.reverts += 1;
        Ok(Ok(Reach::Unknown))
    }

    fn patch(&mut self, patch: &Patch) -> Result<Outcome, Violation> {
        if let Err(failure) = self.admit(&patch.name, &patch.uid, patch.generation) {
            return Ok(Err(failure));
        }
        oracle::check_a_patch(self.pod, self.server)?;

        self.server.stamp(patch, self.told.revisions());
        self.counts.rollouts += 1;
        let reply_is_lost = self.pod.rng.u8(..8) == 0;
        Ok(if reply_is_lost { Err(Failure::Unanswered("the reply was lost".into(), None)) } else { Ok(Reach::Unknown) })
    }

    fn reload(&mut self, receiver: &ReloadReceiver, reload: &Reload) -> Result<Outcome, Violation> {
        let app = oracle::app_of(receiver, &self.server.scenario);
        let is_signal = matches!(reload, Reload::Signal { .. });
        let is_refused = self.server.now < self.pod.refuses_reloads_until;
        if !self.pod.kubelet.is_running(app.name) || (is_signal && is_refused) {
            // A caller that gets no answer cannot tell that the program is gone.
            if let Some(run) = self.pod.kubelet.runs.iter_mut().rfind(|run| run.container == app.name) {
                run.has_failed_a_reload |= !is_signal;
            }
            self.counts.failed_reloads += 1;
            return Ok(Err(Failure::Unanswered("the program is not there".into(), None)));
        }
        oracle::check_a_reload(self.pod, self.told, self.server)?;

        self.pod.kubelet.reload(app, !is_refused, self.server);
        if is_refused {
            self.counts.failed_reloads += 1;
            return Ok(Err(Failure::Refused("500".into())));
        }
        self.counts.reloads += 1;
        // Only a signal shows where it arrived.
        Ok(Ok(if is_signal { only(app.name) } else { Reach::Unknown }))
    }
}

fn only(container: &str) -> Reach {
    Reach::Only([container.to_owned()].into())
}
