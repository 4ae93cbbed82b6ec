//! Evicts a pod, within its PodDisruptionBudget.

use std::time::Duration;

use http::StatusCode;
use kube::core::params::PostParams;
use serde_json::json;

use super::{client::Api, error::Error, refusal::classify};
use crate::decide::{input::Access, outcome::Failure};

/// How often a budget is asked again.
const PATIENCE: Duration = Duration::from_secs(5);

/// Only a budget's refusal comes with a time to wait.
pub async fn evict(api: &Api, pod: &str, uid: &str) -> Result<(), Failure> {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod},
        "deleteOptions": {"preconditions": {"uid": uid}},
    });
    let body = eviction.to_string().into_bytes();
    let request = api.resource("", "pods").create_subresource("eviction", pod, &PostParams::default(), body);
    api.bytes(request).await.map(drop).map_err(|error| match &error {
        Error::Status(status) if error.is(StatusCode::TOO_MANY_REQUESTS) => {
            Failure::Unanswered(error.to_string(), status.message.contains("disruption budget").then_some(PATIENCE))
        }
        _ => classify(&error, Access { group: "", resource: "pods/eviction", name: None, verbs: "create" }),
    })
}
