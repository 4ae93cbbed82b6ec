//! The writes that restart or touch a pod: patches to a workload and to the sidecar's own pod, evictions, and Jobs.

use std::time::Duration;

use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use kube::core::params::{GetParams, ListParams, Patch as Body, PatchParams, PostParams};
use serde_json::{Value, json};

use super::{
    client::Api,
    collection::Pager,
    error::{ApiError, classify},
};
use crate::{
    decide::{
        input::Access,
        output::{Failure, NewJob, Patch, Reversal},
    },
    model::clock::MAX_SKEW,
    policy::annotations::{CHECKSUM, LAST_CHANGE, SYNC},
    workload::{JOB_LABEL, Job, WorkloadKind},
};

const ANNOTATIONS: &str = "/spec/template/metadata/annotations";

const RESTART_AT: &str = "/spec/restartAt";

/// Names reroll as the field manager.
pub fn params() -> PatchParams {
    PatchParams { field_manager: Some("reroll".into()), ..PatchParams::default() }
}

pub async fn workload(api: &Api, patch: &Patch) -> Result<(), Failure> {
    let patched = send_operations(api, patch.kind, &patch.name, operations(patch)).await?;
    let (place, written) = match patch.restart_at {
        Some(time) => (RESTART_AT.to_owned(), time.to_string()),
        None => (pointer(LAST_CHANGE), patch.last_change.clone()),
    };
    if patched.pointer(&place).and_then(Value::as_str) == Some(&written) {
        Ok(())
    } else {
        Err(Failure::Refused("an admission webhook took reroll's annotations out of it".into()))
    }
}

pub async fn revert(api: &Api, reversal: &Reversal) -> Result<(), Failure> {
    let mut operations = tests(&reversal.uid, reversal.generation);
    operations.extend(reversal.annotations.iter().map(|(annotation, value)| match value {
        Some(value) => json!({"op": "add", "path": pointer(annotation), "value": value}),
        None => json!({"op": "remove", "path": pointer(annotation)}),
    }));
    let patched = send_operations(api, reversal.workload.kind, &reversal.workload.name, operations).await?;
    let on_template = |annotation: &str| patched.pointer(&pointer(annotation)).and_then(Value::as_str);
    if reversal.annotations.iter().all(|(annotation, value)| on_template(annotation) == value.as_deref()) {
        Ok(())
    } else {
        Err(Failure::Refused("an admission webhook changed reroll's annotations in it".into()))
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

/// These make a patch land only on the very spec that the decision was about. Status updates do not spoil it.
fn tests(uid: &str, generation: i64) -> Vec<Value> {
    vec![
        json!({"op": "test", "path": "/metadata/uid", "value": uid}),
        json!({"op": "test", "path": "/metadata/generation", "value": generation}),
    ]
}

fn operations(patch: &Patch) -> Vec<Value> {
    let mut operations = tests(&patch.uid, patch.generation);
    if let Some(time) = patch.restart_at {
        operations.push(json!({"op": "add", "path": RESTART_AT, "value": time.to_string()}));
        return operations;
    }
    if !patch.annotated {
        operations.push(json!({"op": "add", "path": ANNOTATIONS, "value": {}}));
    }
    for (annotation, value) in [(CHECKSUM, &patch.checksum), (LAST_CHANGE, &patch.last_change)] {
        operations.push(json!({"op": "add", "path": pointer(annotation), "value": value}));
    }
    operations
}

async fn send_operations(api: &Api, kind: WorkloadKind, name: &str, operations: Vec<Value>) -> Result<Value, Failure> {
    let access = Access { group: kind.group(), resource: kind.resource(), name: Some(name.to_owned()), verbs: "patch" };
    send(api, access, name, "application/json-patch+json", &operations.into()).await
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

/// How often a budget is asked again.
const EVICTION_RETRY: Duration = Duration::from_secs(5);

/// Evicts a pod, within its `PodDisruptionBudget`. Only a budget's refusal comes with a time to wait.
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
        && matches!(&error, ApiError::Status(status) if status.message.contains("disruption budget"));
    let access = Access { group: "", resource: "pods/eviction", name: None, verbs: "create" };
    Err(match classify(&error, access) {
        Failure::Unanswered(cause, _) => Failure::Unanswered(cause, is_the_budget.then_some(EVICTION_RETRY)),
        other => other,
    })
}

/// How often to look whether a CronJob's running Job has ended.
const JOB_RETRY: Duration = Duration::from_secs(5);
const JOBS_PER_PAGE: u32 = 20;

/// Makes a Job of a CronJob's template, as `kubectl create job --from` does. One of that name counts as made, and so
/// does a scheduled run that began late.
///
/// Unless the `concurrencyPolicy` allows both, it waits for a running Job. So does `Replace`, which would destroy work.
pub async fn start_job(api: &Api, run: &Patch, NewJob { name, edited }: &NewJob) -> Result<(), Failure> {
    let failed =
        |resource, verbs| move |error| classify(&error, Access { group: "batch", resource, name: None, verbs });
    let request = api.resource("batch", "cronjobs").get(&run.name, &GetParams::default());
    let cron_job: Value = api.call(request).await.map_err(failed("cronjobs", "get"))?;
    if cron_job["metadata"]["uid"] != *run.uid || cron_job["metadata"]["generation"] != run.generation {
        return Err(Failure::Outdated);
    }
    let jobs = Pager::new(api, api.resource("batch", "jobs"), ListParams::default().limit(JOBS_PER_PAGE));
    let its_own = |job: Job| job.metadata.controller().is_some_and(|owner| owner.uid == run.uid).then_some(job);
    let jobs = jobs.collect(its_own).await.map_err(failed("jobs", "list"))?;
    if jobs.iter().any(|job| job.metadata.name == *name || job.metadata.creation_timestamp > Some(*edited + MAX_SKEW)) {
        return Ok(());
    }
    if let Some(policy @ ("Forbid" | "Replace")) = cron_job["spec"]["concurrencyPolicy"].as_str()
        && let Some(running) = jobs.iter().find(|job| !job.has_ended())
    {
        let cause = format!("job/{} is still running, and the concurrencyPolicy is {policy}", running.metadata.name);
        return Err(Failure::Unanswered(cause, Some(JOB_RETRY)));
    }

    let template = &cron_job["spec"]["jobTemplate"];
    let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.insert("cronjob.kubernetes.io/instantiate".to_owned(), "manual".into());
    annotations.extend(run.annotations().into_iter().map(|(name, value)| (name, value.into())));
    let mut labels = template["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    labels.insert(JOB_LABEL.to_owned(), "true".into());
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": run.name, "uid": run.uid, "controller": true});
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner],
        },
        "spec": template["spec"],
    });
    let params = PostParams { field_manager: params().field_manager, ..PostParams::default() };
    match api.bytes(api.resource("batch", "jobs").create(&params, job.to_string().into_bytes())).await {
        Err(error) if !error.is(StatusCode::CONFLICT) => Err(failed("jobs", "create")(error)),
        _ => Ok(()),
    }
}
