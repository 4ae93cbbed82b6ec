//! Reads once more what a decision rests on, right before it is carried out.

use kube::core::params::GetParams;
use serde::Deserialize;

use super::{client::Api, error::Error, turns};
use crate::{
    decide::{
        outcome::{Expectation, Failure},
        written::WrittenSettings,
    },
    model::objects::{
        Meta,
        workload::{Workload, WorkloadKind},
    },
};

#[derive(Deserialize)]
struct MetadataOnly {
    metadata: Meta,
}

/// Fails unless the API server itself says that `expectation` is met.
pub async fn confirm(api: &Api, expectation: &Expectation) -> Result<(), Failure> {
    match is_met(api, expectation).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(Failure::Outdated),
        Err(error) if error.is(http::StatusCode::NOT_FOUND) => Err(Failure::Outdated),
        Err(error) => {
            let object = match expectation {
                Expectation::Settings(workload, _) | Expectation::WorkloadVersion(workload, _) => {
                    format!("{}/{}", workload.kind, workload.name)
                }
                Expectation::Version(source, _) => source.to_string(),
                Expectation::Controller { pod, .. } | Expectation::PodVersion { pod, .. } => format!("pod/{pod}"),
                Expectation::Turn { lease, .. } => format!("lease/{lease}"),
            };
            Err(Failure::Unconfirmed(format!("{object} could not be read first: {error}")))
        }
    }
}

async fn is_met(api: &Api, expectation: &Expectation) -> Result<bool, Error> {
    match expectation {
        Expectation::Settings(name, digest) => {
            let mut workload = get_workload(api, name.kind, &name.name).await?;
            if let Some(lender) = workload.lender_name() {
                workload.borrow_from(get_workload(api, WorkloadKind::Deployment, lender).await?);
            }
            Ok(WrittenSettings::of(&workload).digest() == *digest)
        }
        Expectation::Version(source, version) => {
            let Some(resource) = source.kind.resource() else { return Ok(true) };
            Ok(metadata(&api.beside(source), "", resource, &source.name).await?.resource_version == *version)
        }
        Expectation::Controller { pod, uid } => {
            Ok(metadata(api, "", "pods", pod).await?.controller().is_some_and(|controller| controller.uid == *uid))
        }
        Expectation::PodVersion { pod, version } => {
            Ok(metadata(api, "", "pods", pod).await?.resource_version == *version)
        }
        Expectation::WorkloadVersion(name, version) => {
            Ok(metadata(api, name.kind.group(), name.kind.resource(), &name.name).await?.resource_version == *version)
        }
        Expectation::Turn { lease, holder } => Ok(turns::read(api, lease).await?.turn_of(holder).is_some()),
    }
}

async fn get_workload(api: &Api, kind: WorkloadKind, name: &str) -> Result<Workload, Error> {
    api.call(api.resource(kind.group(), kind.resource()).get(name, &GetParams::default())).await
}

async fn metadata(api: &Api, group: &str, resource: &str, name: &str) -> Result<Meta, Error> {
    let object: MetadataOnly =
        api.call(api.resource(group, resource).get_metadata(name, &GetParams::default())).await?;
    Ok(object.metadata)
}
