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
    let Err(error) = api.bytes(request).await else { return Ok(()) };
    let is_the_budget = error.is(StatusCode::TOO_MANY_REQUESTS)
        && matches!(&error, Error::Status(status) if status.message.contains("disruption budget"));
    let access = Access { group: "", resource: "pods/eviction", name: None, verbs: "create" };
    Err(match classify(&error, access) {
        Failure::Unanswered(cause, _) => Failure::Unanswered(cause, is_the_budget.then_some(PATIENCE)),
        other => other,
    })
}
