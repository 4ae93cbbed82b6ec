//! Carries out the orders that are writes to the API server: a rollout, its undo, an eviction, a write to a Lease.
//!
//! What a decision rests on is read once more, right before it is carried out.

use futures_util::future::join_all;
use kube::core::params::GetParams;

use crate::{
    decide::{
        in_force::WrittenSettings,
        output::{Command, Failure, Order, Outcome, Precondition},
    },
    k8s::{client::Api, error::ApiError, lease, patch},
    model::meta::{Meta, MetadataOnly},
    policy::containers::Reach,
    workload::{Workload, WorkloadKind, WorkloadName},
};

/// An ordinary rollout has three preconditions.
const READS_AT_ONCE: usize = 4;

/// Confirms what the order rests on, and then sends its command.
pub async fn perform(api: &Api, order: Order) -> Outcome {
    confirm(api, &order.preconditions).await?;
    send(api, order.command).await?;
    Ok(Reach::Unknown)
}

/// Sends a command whose preconditions have been confirmed.
pub async fn send(api: &Api, command: Command) -> Result<(), Failure> {
    match command {
        Command::Roll(ref run) if let Some(job) = &run.job => patch::start_job(api, run, job).await,
        Command::Roll(rollout) => patch::workload(api, &rollout).await,
        Command::Revert(reversal) => patch::revert(api, &reversal).await,
        Command::Evict { pod, uid } => patch::evict(api, &pod, &uid).await,
        Command::WriteLease(write) => lease::write_turns(api, write).await,
        Command::Locate(_) | Command::Reload(..) | Command::Sync(_) => {
            Err(Failure::Refused("only a sidecar can act inside a pod".into()))
        }
    }
}

/// Fails unless the API server itself says that all are met.
pub async fn confirm(api: &Api, preconditions: &[Precondition]) -> Result<(), Failure> {
    for some in preconditions.chunks(READS_AT_ONCE) {
        join_all(some.iter().map(|it| confirm_one(api, it))).await.into_iter().collect::<Result<(), _>>()?;
    }
    Ok(())
}

async fn confirm_one(api: &Api, precondition: &Precondition) -> Result<(), Failure> {
    match is_met(api, precondition).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(Failure::Outdated),
        Err(error) if error.is(http::StatusCode::NOT_FOUND) => Err(Failure::Outdated),
        Err(error) => {
            let object = match precondition {
                Precondition::Settings(workload, _) | Precondition::WorkloadVersion(workload, _) => {
                    format!("{}/{}", workload.kind, workload.name)
                }
                Precondition::Version(source, _) => source.to_string(),
                Precondition::Controller { pod, .. } | Precondition::PodVersion { pod, .. } => format!("pod/{pod}"),
                Precondition::Turn { lease, .. } => format!("lease/{lease}"),
            };
            Err(Failure::Unconfirmed(format!("{object} could not be read first: {error}")))
        }
    }
}

async fn is_met(api: &Api, precondition: &Precondition) -> Result<bool, ApiError> {
    match precondition {
        Precondition::Settings(name, digest) => {
            let workload = get_workload(api, name).await?;
            Ok(WrittenSettings::of(&workload).digest() == *digest)
        }
        Precondition::Version(source, version) => {
            let Some(resource) = source.kind.resource() else { return Ok(true) };
            Ok(metadata(&api.beside(source), "", resource, &source.name).await?.resource_version == *version)
        }
        Precondition::Controller { pod, uid } => {
            let pod = metadata(api, "", "pods", pod).await?;
            Ok(pod.deletion_timestamp.is_none() && pod.controller().is_some_and(|controller| controller.uid == *uid))
        }
        Precondition::PodVersion { pod, version } => {
            Ok(metadata(api, "", "pods", pod).await?.resource_version == *version)
        }
        Precondition::WorkloadVersion(name, version) => {
            Ok(metadata(api, name.kind.group(), name.kind.resource(), &name.name).await?.resource_version == *version)
        }
        Precondition::Turn { lease, holder } => Ok(lease::read_turns(api, lease).await?.turn_of(holder).is_some()),
    }
}

/// With the template that its `workloadRef` names.
pub async fn get_workload(api: &Api, name: &WorkloadName) -> Result<Workload, ApiError> {
    let mut workload = get_one(api, name.kind, &name.name).await?;
    if let Some(workload_ref) = workload.workload_ref_name() {
        workload.take_template_from(get_one(api, WorkloadKind::Deployment, workload_ref).await?);
    }
    Ok(workload)
}

async fn get_one(api: &Api, kind: WorkloadKind, name: &str) -> Result<Workload, ApiError> {
    let workload: Workload =
        api.call(api.resource(kind.group(), kind.resource()).get(name, &GetParams::default())).await?;
    Ok(workload.of_kind(kind))
}

async fn metadata(api: &Api, group: &str, resource: &str, name: &str) -> Result<Meta, ApiError> {
    let object: MetadataOnly =
        api.call(api.resource(group, resource).get_metadata(name, &GetParams::default())).await?;
    Ok(object.metadata)
}
