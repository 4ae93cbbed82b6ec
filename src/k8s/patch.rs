//! The patches that reroll sends to a workload and to its own pod.

use http::{HeaderValue, header::CONTENT_TYPE};
use kube::core::params::{Patch as Body, PatchParams};
use serde_json::{Value, json};

use crate::{
    decide::{
        input::Access,
        outcome::{Failure, Patch},
    },
    k8s::{client::Api, refusal::classify},
    policy::annotations::{CHECKSUM, LAST_CHANGE, SYNC},
};

const ANNOTATIONS: &str = "/spec/template/metadata/annotations";

/// Names reroll as the field manager.
pub fn params() -> PatchParams {
    PatchParams { field_manager: Some("reroll".into()), ..PatchParams::default() }
}

pub async fn workload(api: &Api, patch: &Patch) -> Result<(), Failure> {
    let access =
        Access { group: "apps", resource: patch.kind.resource(), name: Some(patch.name.clone()), verbs: "patch" };
    let patched = send(api, access, &patch.name, "application/json-patch+json", &operations(patch)).await?;
    if patched.pointer(&pointer(LAST_CHANGE)).and_then(Value::as_str) == Some(&patch.last_change) {
        Ok(())
    } else {
        Err(Failure::Refused("an admission webhook took reroll's annotations out of it".into()))
    }
}

pub async fn own_pod(api: &Api, name: &str, value: &str) -> Result<(), Failure> {
    let access = Access { group: "", resource: "pods", name: None, verbs: "patch" };
    send(api, access, name, "application/merge-patch+json", &json!({"metadata": {"annotations": {SYNC: value}}}))
        .await
        .map(drop)
}

fn pointer(annotation: &str) -> String {
    format!("{ANNOTATIONS}/{}", annotation.replace('/', "~1"))
}

/// The tests make it land only on the very spec that the decision was about. Status updates do not spoil it.
fn operations(patch: &Patch) -> Value {
    let mut operations = vec![
        json!({"op": "test", "path": "/metadata/uid", "value": patch.uid}),
        json!({"op": "test", "path": "/metadata/generation", "value": patch.generation}),
    ];
    if !patch.annotated {
        operations.push(json!({"op": "add", "path": ANNOTATIONS, "value": {}}));
    }
    for (annotation, value) in [(CHECKSUM, &patch.checksum), (LAST_CHANGE, &patch.last_change)] {
        operations.push(json!({"op": "add", "path": pointer(annotation), "value": value}));
    }
    operations.into()
}

async fn send(
    api: &Api,
    access: Access,
    name: &str,
    content_type: &'static str,
    body: &Value,
) -> Result<Value, Failure> {
    // kube builds a JSON patch only with one more crate. The request differs from a merge patch in this header alone.
    let request =
        api.resource(access.group, access.resource).patch(name, &params(), &Body::Merge(body)).map(|mut request| {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
            request
        });
    api.call(request).await.map_err(|error| classify(&error, access))
}
