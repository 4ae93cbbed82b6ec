//! Posts notices as Events. An Event's name comes from its occurrence, so the server keeps one among all replicas.

use http::StatusCode;
use kube::core::params::PostParams;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::{
    k8s::{client::Api, error::ApiError},
    model::{
        backoff::Backoff,
        clock::Time,
        meta::Owner,
        notice::{HOLD_ANNOTATION, Notice},
    },
};

pub const COMPONENT: &str = "reroll";
/// About ten minutes of tries.
const MAX_TRIES: usize = 32;

pub struct PendingEvent {
    pub notice: Notice,
    pub about: Owner,
    pub time: Time,
}

/// Ends once the queue is closed and empty.
pub async fn post_all(api: Api, pod: String, mut queue: mpsc::Receiver<PendingEvent>) {
    while let Some(posting) = queue.recv().await {
        post(&api, &pod, &posting, MAX_TRIES).await;
    }
}

/// Returns false if the Event was there already. `pod` is the one that reports it.
pub async fn post(api: &Api, pod: &str, posting: &PendingEvent, tries: usize) -> bool {
    let body = event(posting, &api.namespace, pod).to_string();
    let mut backoff = Backoff::default();
    for _ in 0..tries {
        let request = api.resource("", "events").create(&PostParams::default(), body.clone().into_bytes());
        let Err(error) = api.bytes(request).await else { break };
        if error.is(StatusCode::CONFLICT) {
            return false;
        }
        tracing::warn!("cannot create the Event {}: {error}", posting.notice.reason.name());
        if matches!(&error, ApiError::Status(status) if [400, 404, 422].contains(&status.code)) {
            break;
        }
        tokio::time::sleep(backoff.next_wait().max(error.retry_after().unwrap_or_default())).await;
    }
    true
}

fn event(PendingEvent { notice, about, time }: &PendingEvent, namespace: &str, pod: &str) -> Value {
    let stem = about.name.get(..200).unwrap_or(&about.name).trim_end_matches(['.', '-']);
    let annotations = notice.hold.map(|hold| json!({HOLD_ANNOTATION: hold}));
    json!({
        "metadata": {"name": format!("{stem}.reroll-{:.16}", notice.id.keyed(&about.uid)), "annotations": annotations},
        "involvedObject": {"apiVersion": about.api_version, "kind": about.kind, "namespace": namespace, "name": about.name, "uid": about.uid},
        "type": if notice.reason.is_warning() { "Warning" } else { "Normal" },
        "reason": notice.reason.name(),
        "message": notice.message,
        "source": {"component": COMPONENT},
        "reportingComponent": COMPONENT,
        "reportingInstance": pod,
        "firstTimestamp": time.to_string(),
        "lastTimestamp": time.to_string(),
        "count": 1,
    })
}
