//! Reads once more what a decision rests on, right before it is carried out.

use kube::core::params::GetParams;
use serde::Deserialize;

use super::{client::Api, error::Error};
use crate::{
    decide::{
        outcome::{Expectation, Failure},
        written::WrittenSettings,
    },
    model::objects::{Meta, workload::Workload},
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
                Expectation::Settings(workload, _) => format!("{}/{}", workload.kind, workload.name),
                Expectation::Version(source, _) => source.to_string(),
                Expectation::Controller { pod, .. } => format!("pod/{pod}"),
            };
            Err(Failure::Unconfirmed(format!("{object} could not be read first: {error}")))
        }
    }
}

async fn is_met(api: &Api, expectation: &Expectation) -> Result<bool, Error> {
    let params = GetParams::default();
    match expectation {
        Expectation::Settings(name, digest) => {
            let request = api.resource("apps", name.kind.resource()).get(&name.name, &params);
            let workload: Workload = api.call(request).await?;
            Ok(WrittenSettings::of(&workload).digest() == *digest)
        }
        Expectation::Version(source, version) => {
            let Some(resource) = source.kind.resource() else { return Ok(true) };
            let object: MetadataOnly = api.call(api.resource("", resource).get_metadata(&source.name, &params)).await?;
            Ok(object.metadata.resource_version == *version)
        }
        Expectation::Controller { pod, uid } => {
            let object: MetadataOnly = api.call(api.resource("", "pods").get_metadata(pod, &params)).await?;
            Ok(object.metadata.controller().is_some_and(|controller| controller.uid == *uid))
        }
    }
}
