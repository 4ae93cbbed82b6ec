//! Asks the cluster. Only a failure to read the workloads is an error. Any other failure becomes part of the facts.

use http::StatusCode;
use kube::core::params::{GetParams, ListParams, PostParams};
use serde_json::Value;

use super::{
    events::Event,
    facts::WorkloadFacts,
    metrics::SidecarMetrics,
    permissions::{self, Permission},
    pods::LivePod,
    scope::Scope,
    workload::LiveWorkload,
};
use crate::{
    commands::{
        cluster::{Answer, Name, collection, explain, get_workload, list},
        references::references_of,
    },
    k8s::client::{self as api, Api},
    model::{objects::workload::WorkloadKind, source::SourceKind},
    policy::references::References,
};

const REQUESTS_AT_ONCE: usize = 16;

pub struct Gathered {
    pub workloads: Vec<WorkloadFacts>,
    /// Why some kinds of workload could not be listed.
    pub unlisted: Vec<String>,
}

pub async fn gather(api: &Api, scope: &Scope) -> Answer<Gathered> {
    let (mut found, unlisted) = match scope {
        Scope::Workload(namespace, name) => {
            (vec![read(name.kind, get_workload(api, namespace, name).await?)?], Vec::new())
        }
        Scope::Namespace(namespace) => list_workloads(api, Some(namespace)).await?,
        Scope::Cluster => list_workloads(api, None).await?,
    };
    found.sort_by_cached_key(|workload| (workload.namespace().to_owned(), workload.kind, workload.to_string()));
    let mut workloads = Vec::new();
    for workload in found {
        workloads.push(gather_facts(api, workload).await?);
    }
    Ok(Gathered { workloads, unlisted })
}

async fn gather_facts(api: &Api, mut workload: LiveWorkload) -> Answer<WorkloadFacts> {
    let namespace = workload.namespace().parse::<Name>().map_err(|error| error.to_string())?;
    workload.references = find_references(api, &namespace, &workload).await;
    let (pods, events, missing_permissions) = tokio::join!(
        list_pods(api, &namespace, &workload),
        list_events(api, &namespace, &workload),
        find_missing_permissions(api, &namespace, &workload)
    );
    let sidecars = ask_sidecars(api, &namespace, pods.as_deref().unwrap_or_default()).await;
    Ok(WorkloadFacts { workload, pods, sidecars, events, missing_permissions })
}

fn read(kind: WorkloadKind, json: Value) -> Answer<LiveWorkload> {
    LiveWorkload::read(kind, json).map_err(|error| format!("cannot read a {kind} that the API server sent: {error}"))
}

/// The workloads that use reroll, and the reason for each kind that the caller may not list.
async fn list_workloads(api: &Api, namespace: Option<&Name>) -> Answer<(Vec<LiveWorkload>, Vec<String>)> {
    let (mut found, mut unlisted) = (Vec::new(), Vec::new());
    let place = namespace.map_or("all namespaces".into(), |namespace| format!("namespace {namespace}"));
    for kind in WorkloadKind::ALL {
        let keep = |json| match read(kind, json) {
            Ok(workload) if !workload.uses_reroll() => None,
            workload_or_error => Some(workload_or_error),
        };
        let workloads = collection("/apis/apps/v1", namespace, kind.resource());
        match list(api, &workloads, ListParams::default(), keep).await {
            Ok(more) => found.extend(more.into_iter().collect::<Answer<Vec<_>>>()?),
            Err(error) => {
                unlisted.push(explain(&error, &format!("list {} in {place}", kind.resource())));
                // The caller may be allowed to list the other kinds. Any other error would only repeat.
                if !error.is(StatusCode::FORBIDDEN) || unlisted.len() == WorkloadKind::ALL.len() {
                    return Err(unlisted.join("; "));
                }
            }
        }
    }
    Ok((found, unlisted))
}

/// Sends a few requests at a time. The replies are in the order of the requests.
async fn send_all(
    api: &Api,
    requests: Vec<Answer<http::Request<Vec<u8>>>>,
    attempt: &str,
) -> Vec<Answer<bytes::Bytes>> {
    let (mut requests, mut replies) = (requests.into_iter(), Vec::new());
    while requests.len() > 0 {
        let send = |request: Answer<_>| {
            let (api, attempt) = (api.clone(), attempt.to_owned());
            tokio::spawn(
                async move { api.bytes(Answer::Ok(request?)).await.map_err(|error| explain(&error, &attempt)) },
            )
        };
        let batch: Vec<_> = requests.by_ref().take(REQUESTS_AT_ONCE).map(send).collect();
        for task in batch {
            replies.push(task.await.unwrap_or_else(|error| Err(error.to_string())));
        }
    }
    replies
}

async fn find_references(api: &Api, namespace: &Name, workload: &LiveWorkload) -> Answer<References> {
    let (policy, mut found) = (workload.policy().policy, References::new());
    let config_maps = policy.sources.keys().filter(|source| source.kind == SourceKind::ConfigMap);
    for source in config_maps.filter(|source| !policy.referring_keys(source).is_empty()) {
        let request = collection("/api/v1", Some(namespace), "configmaps").get(&source.name, &GetParams::default());
        let references = match api.call(request).await {
            Ok(object) => references_of(&object, source, &policy),
            Err(error) if error.is(StatusCode::NOT_FOUND) => Vec::new(),
            Err(error) => return Err(explain(&error, &format!("get {source}"))),
        };
        found.insert(source.clone(), references);
    }
    Ok(found)
}

async fn list_pods(api: &Api, namespace: &Name, workload: &LiveWorkload) -> Answer<Vec<LivePod>> {
    let pods = collection("/api/v1", Some(namespace), "pods");
    let params = ListParams::default().labels(&workload.selector());
    let listed = list(api, &pods, params, |pod: LivePod| pod.belongs_to(workload).then_some(pod)).await;
    listed.map_err(|error| explain(&error, "list pods"))
}

/// Reads each active pod's metrics through the API server's proxy.
async fn ask_sidecars(api: &Api, namespace: &Name, pods: &[LivePod]) -> Vec<(String, Answer<SidecarMetrics>)> {
    let active: Vec<&LivePod> = pods.iter().filter(|pod| pod.is_active()).collect();
    let requests = active.iter().map(|pod| metrics_request(namespace, pod)).collect();
    let mut answers = Vec::new();
    for (pod, page) in active.into_iter().zip(send_all(api, requests, "get pods/proxy").await) {
        let metrics = page.and_then(|page| SidecarMetrics::parse(&String::from_utf8_lossy(&page)));
        answers.push((pod.metadata.name.clone(), metrics));
    }
    answers
}

fn metrics_request(namespace: &Name, pod: &LivePod) -> Answer<http::Request<Vec<u8>>> {
    let name = pod.metadata.name.parse::<Name>().map_err(|error| error.to_string())?;
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}:{}/proxy/metrics", pod.metrics_port()?);
    http::Request::get(path).body(Vec::new()).map_err(|error| error.to_string())
}

async fn list_events(api: &Api, namespace: &Name, workload: &LiveWorkload) -> Answer<Vec<Event>> {
    let events = collection("/api/v1", Some(namespace), "events");
    let params = ListParams::default().fields(&format!("involvedObject.uid={}", workload.metadata().uid));
    list(api, &events, params, Some).await.map_err(|error| explain(&error, "list events"))
}

async fn find_missing_permissions(api: &Api, namespace: &Name, workload: &LiveWorkload) -> Answer<Vec<Permission>> {
    let needed = permissions::needed(workload)?;
    let reviews = collection("/apis/authorization.k8s.io/v1", Some(namespace), "localsubjectaccessreviews");
    let request = |permission: &Permission| {
        let body = permission.review(workload).to_string().into_bytes();
        reviews.create(&PostParams::default(), body).map_err(|error| error.to_string())
    };
    let replies = send_all(api, needed.iter().map(request).collect(), "create localsubjectaccessreviews").await;
    let mut missing = Vec::new();
    for (permission, reply) in needed.into_iter().zip(replies) {
        let review: Value = api::decode(&reply?).map_err(|error| error.to_string())?;
        if review["status"]["allowed"] != true {
            missing.push(permission);
        }
    }
    Ok(missing)
}
