//! Puts known faults back from outside, by tampering with what passes between the cluster and the reconciler.

use std::time::Duration;

use super::{
    objects,
    pod::Pod,
    scenario::{Input, SourceId},
    server::Server,
    time::seconds,
};
use crate::{
    decide::{
        Step,
        hold::Hold,
        input::{Observation, Trouble, WatchSubject},
        memory::Memory,
        output::{Command, Outcome},
    },
    model::{clock::Time, pod as api},
    policy::containers::Reach,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// A signal counts for every container.
    SignalReachesAll,
    /// The kubelet is taken to resolve `env` at most 2 s before the start.
    FixedLeadOfTheKubelet,
    /// A named key counts only for the containers that have it by their spec, if there are any.
    NameIsExplainedByAnotherContainer,
    /// A sidecar that starts as an orphan never learns of an owner.
    OrphanStaysOrphan,
    /// A pod keeps the owner that it was created with.
    ReleaseGoesUnnoticed,
    /// The last settings that were read count as the live ones.
    SettingsAreTrusted,
    /// A denied source is left out of the comparison.
    DeniedSourceIsForgotten,
    /// A pod that has the live checksum counts as fresh.
    ChecksumIsTrusted,
    /// Nothing wakes the sidecar when the minimum interval ends.
    HeldChangeIsDropped,
    /// Every pod counts as made from the current template.
    EveryPodIsCurrent,
    /// Each container is taken to have started 20 s earlier.
    WrongStart,
    /// A new leader starts without the records of the last.
    RecordsAreIgnored,
    /// A workload whose record was lost counts as one that was not served.
    LostRecordsGoUnnoticed,
    /// The controller takes each pod to have been created when it started.
    BirthIsLate,
    /// The controller takes each pod to have been created a minute earlier.
    BirthIsEarly,
}

impl Fault {
    /// What the reconciler is told in place of `observation`. `started` is the start of the sidecar.
    pub fn alter_observation(
        self,
        mut observation: Observation,
        started: Time,
        pod: &Pod,
        server: &Server,
    ) -> Vec<Observation> {
        let started_as_an_orphan =
            || server.workloads.iter().rfind(|write| write.at < started).is_some_and(|write| !write.state.exists);
        let is_in_the_spec = || server.scenario.inputs().any(|input| input == Input::EnvFrom(SourceId::Named));
        let mut observations = Vec::new();
        match (self, &mut observation) {
            (Self::FixedLeadOfTheKubelet, Observation::Prepared(_))
            | (Self::SettingsAreTrusted, Observation::Trouble(WatchSubject::Workload, _)) => return observations,
            (Self::FixedLeadOfTheKubelet, Observation::Pod(Some(object))) => {
                let mut starts: Vec<Time> = object.starts().map(|(_, start)| start).collect();
                starts.sort();
                let just_before = |start: Time| Observation::Prepared(start - Duration::from_millis(1));
                observations.extend(starts.into_iter().map(just_before));
            }
            (Self::NameIsExplainedByAnotherContainer, Observation::Workload(_, Some(workload))) if is_in_the_spec() => {
                // `reroll/auto` still finds the source.
                workload.metadata.annotations.remove("reroll/watch");
            }
            (Self::OrphanStaysOrphan, Observation::Pod(Some(object))) if started_as_an_orphan() => {
                object.metadata.owner_references.clear();
            }
            (Self::ReleaseGoesUnnoticed, Observation::Pod(Some(object))) if pod.state().is_released => {
                let first_owner = objects::controller_of(pod, &pod.states[0].state, server);
                object.metadata.owner_references = Vec::from_iter(first_owner);
            }
            (Self::EveryPodIsCurrent, Observation::Origin(origin)) => {
                origin.template = Some(objects::template_digest(server.workload().template.id));
            }
            (Self::WrongStart, Observation::Pod(Some(object))) => move_the_starts(object),
            _ => {}
        }
        observations.push(observation);
        observations
    }

    /// Changes the baseline file as `observation` arrives.
    pub fn alter_memory(self, memory: &mut Memory, observation: &Observation) {
        if let (Self::DeniedSourceIsForgotten, Observation::Trouble(WatchSubject::Source(source), Trouble::Denied(_))) =
            (self, observation)
        {
            memory.baseline.sources.remove(source);
        }
    }

    pub fn alter_step(self, step: &mut Step, pod: &Pod) {
        match self {
            Self::SettingsAreTrusted | Self::ReleaseGoesUnnoticed => {
                for order in &mut step.orders {
                    order.preconditions.clear();
                }
            }
            Self::ChecksumIsTrusted => {
                let inherited = pod.template.stamp.as_ref().map(|stamp| &stamp.checksum);
                step.orders
                    .retain(|order| !matches!(&order.command, Command::Roll(it) if Some(&it.checksum) == inherited));
            }
            Self::HeldChangeIsDropped if step.hold() == Some(Hold::MinInterval) => step.wake = None,
            _ => {}
        }
    }

    pub fn alter_outcome(self, outcome: Outcome) -> Outcome {
        if self == Self::SignalReachesAll { outcome.map(|_| Reach::Unknown) } else { outcome }
    }
}

fn move_the_starts(pod: &mut api::Pod) {
    for run in pod.status.container_statuses.iter_mut().filter_map(|status| status.state.running.as_mut()) {
        run.started_at = run.started_at.map(|start| start - seconds(20));
    }
}
