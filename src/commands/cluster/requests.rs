//! Reads objects, and says in the user's terms why that failed.

use http::StatusCode;
use kube::core::{
    Request,
    params::{GetParams, ListParams},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    answer::Answer,
    names::{Name, WorkloadArgument},
};
use crate::{
    k8s::{client::Api, collection::Pager, error::ApiError},
    model::{objects::workload::WorkloadKind, wording::shortened},
};

const PAGE_SIZE: u32 = 50;

/// Builds requests for a resource under `root`, such as `/api/v1`, in one namespace or in all.
pub fn collection(root: &str, namespace: Option<&Name>, resource: &str) -> Request {
    let within = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    Request::new(format!("{root}{within}/{resource}"))
}

/// `attempt` is what was tried, in the words of a Role, such as "list pods".
pub fn explain(error: &ApiError, attempt: &str) -> String {
    match error {
        _ if error.is(StatusCode::FORBIDDEN) => format!("you may not {attempt}"),
        _ if error.is(StatusCode::UNAUTHORIZED) => "the API server refuses your credentials; log in again".into(),
        ApiError::Status(status) if !status.message.is_empty() => {
            format!("cannot {attempt}: {}", shortened(&status.message, 300))
        }
        _ => format!("cannot {attempt}: {error}"),
    }
}

pub fn workloads(kind: WorkloadKind, namespace: Option<&Name>) -> Request {
    collection(&format!("/apis/{}", kind.api_version()), namespace, kind.resource())
}

/// The Deployment from which a Rollout takes its template, if it names one that exists.
pub async fn get_lender(api: &Api, rollout: &Value) -> Result<Option<Value>, ApiError> {
    let reference = &rollout["spec"]["workloadRef"];
    let name = |text: &Value| text.as_str()?.parse::<Name>().ok();
    let names = name(&rollout["metadata"]["namespace"]).zip(name(&reference["name"]));
    let Some((namespace, name)) = names.filter(|_| reference["kind"] == "Deployment") else { return Ok(None) };
    match api
        .call(workloads(WorkloadKind::Deployment, Some(&namespace)).get(&name.to_string(), &GetParams::default()))
        .await
    {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
        other => other.map(Some),
    }
}

/// Puts the lender's template in the Rollout, and its selector if the Rollout has none.
pub fn borrow_template(rollout: &mut Value, lender: &Value) {
    if let Some(spec) = rollout["spec"].as_object_mut() {
        spec.insert("template".to_owned(), lender["spec"]["template"].clone());
        spec.entry("selector").or_insert_with(|| lender["spec"]["selector"].clone());
    }
}

pub async fn get_workload(
    api: &Api,
    namespace: &Name,
    WorkloadArgument { kind, name }: &WorkloadArgument,
) -> Answer<Value> {
    let json = api.call(workloads(*kind, Some(namespace)).get(&name.to_string(), &GetParams::default())).await;
    let mut json = json.map_err(|error| explain(&error, &format!("get {kind}/{name} in namespace {namespace}")))?;
    if let Some(lender) = get_lender(api, &json).await.map_err(|error| explain(&error, "get its Deployment"))? {
        borrow_template(&mut json, &lender);
    }
    Ok(json)
}

/// Reads every page. `keep` drops the items that are not wanted as they arrive, to save memory.
pub async fn list<T: DeserializeOwned, K>(
    api: &Api,
    collection: &Request,
    params: ListParams,
    keep: impl Fn(T) -> Option<K>,
) -> Result<Vec<K>, ApiError> {
    Pager::new(api, collection.clone(), params.limit(PAGE_SIZE)).collect(keep).await
}
