//! Asks the cluster about each workload. What cannot be read becomes part of the facts.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::params::{ListParams, PostParams};
use serde_json::Value;

use super::{
    concurrent::in_batches,
    events::Event,
    facts::WorkloadFacts,
    find::FoundWorkload,
    gap::{Gap, Reading},
    permissions::{self, Permission},
    pods::LivePod,
    revisions::PastTemplate,
    workload::LiveWorkload,
};
use crate::{
    commands::cluster::{Name, collection, list},
    decide::status::ConfigStatus,
    k8s::{
        client::Api,
        error::{self, ApiError},
    },
    model::{clock::Time, objects::workload::WorkloadKind},
    runtime::events::COMPONENT,
};

const WORKLOADS_AT_ONCE: usize = 4;
const REQUESTS_AT_ONCE: usize = 16;

/// A namespace, a service account, and the permissions that it needs.
type Review = (String, String, BTreeSet<Permission>);

/// Can be asked again and again, as `--wait` does.
pub struct Gatherer {
    api: Api,
    /// Reviews that found nothing missing, or that the caller may not make. Each takes many requests, so it is made once.
    settled: BTreeMap<Review, Reading<Vec<Permission>>>,
}

impl Gatherer {
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone(), settled: BTreeMap::new() }
    }

    pub async fn gather(&mut self, found: Vec<FoundWorkload>) -> Reading<Vec<WorkloadFacts>> {
        let mut tasks = Vec::new();
        for found in found {
            let settled = review_for(&found.workload).and_then(|review| self.settled.get(&review).cloned());
            tasks.push(gather_facts(self.api.clone(), found, settled));
        }
        let all: Vec<WorkloadFacts> = in_batches(WORKLOADS_AT_ONCE, tasks).await.into_iter().collect::<Reading<_>>()?;
        for facts in &all {
            let is_settled = facts.missing_permissions.as_ref().map_or_else(|gap| gap.is_lasting, Vec::is_empty);
            if let Some(review) = review_for(&facts.workload).filter(|_| is_settled) {
                self.settled.insert(review, facts.missing_permissions.clone());
            }
        }
        Ok(all)
    }
}

fn review_for(workload: &LiveWorkload) -> Option<Review> {
    Some((workload.namespace().to_owned(), workload.service_account().to_owned(), permissions::needed(workload).ok()?))
}

async fn gather_facts(
    api: Api,
    FoundWorkload { workload, pods }: FoundWorkload,
    settled_permissions: Option<Reading<Vec<Permission>>>,
) -> Reading<WorkloadFacts> {
    let namespace = workload.checked_namespace()?;
    let missing_permissions = match settled_permissions {
        Some(settled) => settled,
        None => find_missing_permissions(&api, &namespace, &workload).await,
    };
    let pods = match pods {
        Some(pods) => Ok(pods),
        None => list_pods(&api, &namespace, &workload).await,
    };
    let listed = pods.as_deref().unwrap_or_default();
    let (sidecars, events) = tokio::join!(
        ask_sidecars(&api, &namespace, &workload, listed),
        list_events(&api, &namespace, &workload, listed)
    );
    let mut facts = WorkloadFacts { workload, pods, sidecars, events, missing_permissions, templates: Vec::new() };
    if !facts.rollout(Time::now()).failures().is_empty() {
        // They only sharpen the advice, which says when it has had to do without them.
        facts.templates = list_templates(&api, &namespace, &facts.workload).await.unwrap_or_default();
    }
    Ok(facts)
}

/// The replies are in the order of the requests.
async fn send_all(
    api: &Api,
    requests: Vec<Reading<http::Request<Vec<u8>>>>,
    explain: fn(&ApiError) -> Gap,
) -> Vec<Reading<bytes::Bytes>> {
    let send = |request: Reading<_>| {
        let api = api.clone();
        async move { api.bytes(Reading::Ok(request?)).await.map_err(|error| explain(&error)) }
    };
    in_batches(REQUESTS_AT_ONCE, requests.into_iter().map(send).collect()).await
}

async fn list_pods(api: &Api, namespace: &Name, workload: &LiveWorkload) -> Reading<Vec<LivePod>> {
    let pods = collection("/api/v1", Some(namespace), "pods");
    let params = ListParams::default().labels(&workload.selector());
    let listed = list(api, &pods, params, |pod: LivePod| pod.belongs_to(workload).then_some(pod)).await;
    listed.map_err(|error| Gap::of(&error, "list pods"))
}

/// Reads each active pod's status, from its sidecar or from the controller, through the API server's proxy.
async fn ask_sidecars(
    api: &Api,
    namespace: &Name,
    workload: &LiveWorkload,
    pods: &[LivePod],
) -> Vec<(String, Reading<ConfigStatus>)> {
    let active: Vec<&LivePod> = pods.iter().filter(|pod| pod.is_active()).collect();
    let requests = active.iter().map(|pod| status_request(namespace, workload, pod)).collect();
    let mut answers = Vec::new();
    let explain = if workload.controller.is_some() { Gap::of_a_controller } else { Gap::of_a_sidecar };
    for (pod, page) in active.into_iter().zip(send_all(api, requests, explain).await) {
        let status = page.and_then(|page| {
            error::decode(&page)
                .map_err(|_| Gap::lasting("its status cannot be read. Use a reroll of the same version"))
        });
        answers.push((pod.metadata.name.clone(), status));
    }
    answers
}

fn status_request(namespace: &Name, workload: &LiveWorkload, pod: &LivePod) -> Reading<http::Request<Vec<u8>>> {
    let name = pod.metadata.name.parse::<Name>().map_err(|error| Gap::lasting(error.to_string()))?;
    let path = match workload.controller.clone().filter(|_| !pod.has_sidecar()) {
        Some(controller) => format!("{}/pods/{namespace}/{name}", controller?.pages),
        None => format!("/api/v1/namespaces/{namespace}/pods/{name}:{}/proxy/status", pod.metrics_port()?),
    };
    http::Request::get(path).body(Vec::new()).map_err(|error| Gap::lasting(error.to_string()))
}

/// Newest first. Under an owner that reroll cannot roll, the sidecar's Events are about its pod.
async fn list_events(api: &Api, namespace: &Name, workload: &LiveWorkload, pods: &[LivePod]) -> Reading<Vec<Event>> {
    let fields = match workload.kind {
        Some(_) => format!("involvedObject.uid={}", workload.metadata().uid),
        None if workload.controller.is_some() => format!("involvedObject.uid={}", workload.metadata().uid),
        None => format!("involvedObject.kind=Pod,source={COMPONENT}"),
    };
    let keep = |event: Event| {
        let is_about_a_pod = pods.iter().any(|pod| pod.metadata.uid == event.involved_object.uid);
        (workload.kind.is_some() || workload.controller.is_some() || is_about_a_pod).then_some(event)
    };
    let events = collection("/api/v1", Some(namespace), "events");
    let listed = list(api, &events, ListParams::default().fields(&fields), keep).await;
    let mut events = listed.map_err(|error| Gap::of(&error, "list events"))?;
    events.sort_by_key(|event| std::cmp::Reverse(event.last_timestamp));
    Ok(events)
}

async fn list_templates(api: &Api, namespace: &Name, workload: &LiveWorkload) -> Result<Vec<PastTemplate>, ApiError> {
    let resource = match workload.kind {
        Some(WorkloadKind::Deployment | WorkloadKind::Rollout) => "replicasets",
        Some(WorkloadKind::StatefulSet | WorkloadKind::DaemonSet) => "controllerrevisions",
        None => return Ok(Vec::new()),
    };
    let revisions = collection("/apis/apps/v1", Some(namespace), resource);
    let params = ListParams::default().labels(&workload.selector());
    list(api, &revisions, params, |json: Value| PastTemplate::read(&json, &workload.metadata().uid)).await
}

async fn find_missing_permissions(api: &Api, namespace: &Name, workload: &LiveWorkload) -> Reading<Vec<Permission>> {
    let needed = permissions::needed(workload)?;
    let reviews = collection("/apis/authorization.k8s.io/v1", Some(namespace), "localsubjectaccessreviews");
    let request = |permission: &Permission| {
        let body = permission.review(workload).to_string().into_bytes();
        reviews.create(&PostParams::default(), body).map_err(|error| Gap::lasting(error.to_string()))
    };
    let replies =
        send_all(api, needed.iter().map(request).collect(), |error| Gap::of(error, "create localsubjectaccessreviews"))
            .await;
    let mut missing = Vec::new();
    for (permission, reply) in needed.into_iter().zip(replies) {
        let review: Value = error::decode(&reply?).map_err(|error| Gap::passing(error.to_string()))?;
        if review["status"]["allowed"] != true {
            missing.push(permission);
        }
    }
    Ok(missing)
}
