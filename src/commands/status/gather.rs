//! Asks the cluster. Only a failure to find the workloads is an error: any other becomes a fact.

use http::StatusCode;
use kube::core::{
    Request,
    params::{GetParams, ListParams, PostParams},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    facts::{Event, Facts, Found, Had},
    pods::{Metrics, Replica},
    rights::{self, Permission},
    scope::{Name, Named, Scope},
};
use crate::{
    k8s::{
        client::{self as api, Api},
        events::COMPONENT,
    },
    model::objects::{or_default, workload::WorkloadKind},
};

/// Keeps a page of large workloads under the limit on a reply.
const PAGE: u32 = 50;
const AT_ONCE: usize = 16;

pub struct Gathered {
    pub workloads: Vec<Facts>,
    /// Why some kinds of workload could not be listed.
    pub unlisted: Vec<String>,
}

pub async fn gather(api: &Api, scope: &Scope) -> Had<Gathered> {
    let (mut found, unlisted) = match scope {
        Scope::One(namespace, named) => (vec![get_workload(api, namespace, named).await?], Vec::new()),
        Scope::Namespace(namespace) => list_workloads(api, Some(namespace)).await?,
        Scope::Cluster => list_workloads(api, None).await?,
    };
    found.sort_by_cached_key(|found| (found.namespace().to_owned(), found.kind, found.workload.metadata.name.clone()));
    let mut workloads = Vec::new();
    for found in found {
        let namespace = found.namespace().parse::<Name>().map_err(|error| error.to_string())?;
        let (pods, events, denied) = tokio::join!(
            ask_pods(api, &namespace, &found),
            list_events(api, &namespace, &found),
            review_rights(api, &namespace, &found)
        );
        workloads.push(Facts { found, pods, events, denied });
    }
    Ok(Gathered { workloads, unlisted })
}

fn collection(root: &str, namespace: Option<&Name>, resource: &str) -> Request {
    let within = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    Request::new(format!("{root}{within}/{resource}"))
}

/// `deed` completes "you may not", in the words of a Role.
fn explain(error: &api::Error, deed: &str) -> String {
    match error {
        _ if error.is(StatusCode::FORBIDDEN) => format!("you may not {deed}"),
        _ if error.is(StatusCode::UNAUTHORIZED) => "the API server refuses your credentials; log in again".into(),
        api::Error::Status(status) if !status.message.is_empty() => format!("cannot {deed}: {:.300}", status.message),
        _ => format!("cannot {deed}: {error}"),
    }
}

async fn get_workload(api: &Api, namespace: &Name, Named { kind, name }: &Named) -> Had<Found> {
    let workloads = collection("/apis/apps/v1", Some(namespace), kind.resource());
    let deed = format!("get {kind}/{name} in namespace {namespace}");
    let manifest = api.call(workloads.get(&name.to_string(), &GetParams::default())).await;
    read(*kind, manifest.map_err(|error| explain(&error, &deed))?)
}

fn read(kind: WorkloadKind, manifest: Value) -> Had<Found> {
    Found::read(kind, manifest).map_err(|error| format!("cannot read a {kind} that the API server sent: {error}"))
}

async fn list_workloads(api: &Api, namespace: Option<&Name>) -> Had<(Vec<Found>, Vec<String>)> {
    let (mut found, mut unlisted) = (Vec::new(), Vec::new());
    let place = namespace.map_or("all namespaces".into(), |namespace| format!("namespace {namespace}"));
    for kind in WorkloadKind::ALL {
        let is_wanted = |read: &Had<Found>| read.as_ref().map_or(true, |it| it.is_annotated() || it.has_sidecar());
        let keep = |manifest| Some(read(kind, manifest)).filter(is_wanted);
        let workloads = collection("/apis/apps/v1", namespace, kind.resource());
        match list(api, &workloads, ListParams::default(), keep).await {
            Ok(more) => found.extend(more.into_iter().collect::<Had<Vec<_>>>()?),
            Err(error) => {
                unlisted.push(explain(&error, &format!("list {} in {place}", kind.resource())));
                // Rights differ by kind. Any other failure would only repeat itself.
                if !error.is(StatusCode::FORBIDDEN) || unlisted.len() == WorkloadKind::ALL.len() {
                    return Err(unlisted.join("; "));
                }
            }
        }
    }
    Ok((found, unlisted))
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Page<T> {
    #[serde(default, deserialize_with = "or_default")]
    items: Vec<T>,
    #[serde(default)]
    metadata: Value,
}

async fn list<T: DeserializeOwned, K>(
    api: &Api,
    collection: &Request,
    params: ListParams,
    keep: impl Fn(T) -> Option<K>,
) -> Result<Vec<K>, api::Error> {
    let (mut params, mut kept) = (params.limit(PAGE), Vec::new());
    loop {
        let page: Page<T> = api.call(collection.list(&params)).await?;
        kept.extend(page.items.into_iter().filter_map(&keep));
        match page.metadata["continue"].as_str() {
            None | Some("") => return Ok(kept),
            Some(token) => params = params.continue_token(token),
        }
    }
}

/// The replies, in the order of the requests.
async fn send_all(api: &Api, requests: Vec<Had<http::Request<Vec<u8>>>>, deed: &str) -> Vec<Had<bytes::Bytes>> {
    let (mut requests, mut replies) = (requests.into_iter(), Vec::new());
    while requests.len() > 0 {
        let send = |request: Had<_>| {
            let (api, deed) = (api.clone(), deed.to_owned());
            tokio::spawn(async move { api.bytes(Had::Ok(request?)).await.map_err(|error| explain(&error, &deed)) })
        };
        let batch: Vec<_> = requests.by_ref().take(AT_ONCE).map(send).collect();
        for task in batch {
            replies.push(task.await.unwrap_or_else(|error| Err(error.to_string())));
        }
    }
    replies
}

async fn ask_pods(api: &Api, namespace: &Name, found: &Found) -> Had<Vec<(Replica, Had<Metrics>)>> {
    let all = collection("/api/v1", Some(namespace), "pods");
    let params = ListParams::default().labels(&found.selector());
    let pods = list(api, &all, params, |pod: Replica| pod.serves(found).then_some(pod)).await;
    let pods = pods.map_err(|error| explain(&error, "list pods"))?;
    let request = |pod: &Replica| {
        let name = pod.metadata.name.parse::<Name>().map_err(|error| error.to_string())?;
        let path = format!("{}/{name}:{}/proxy/metrics", all.url_path, pod.metrics_port()?);
        http::Request::get(path).body(Vec::new()).map_err(|error| error.to_string())
    };
    let pages = send_all(api, pods.iter().map(request).collect(), "get pods/proxy").await;
    let metrics = pages.into_iter().map(|page| Metrics::parse(&String::from_utf8_lossy(&page?)));
    Ok(pods.into_iter().zip(metrics).collect())
}

async fn list_events(api: &Api, namespace: &Name, found: &Found) -> Had<Vec<Event>> {
    let fields = format!("source={COMPONENT},involvedObject.uid={}", found.workload.metadata.uid);
    let events = collection("/api/v1", Some(namespace), "events");
    let listed = list(api, &events, ListParams::default().fields(&fields), Some).await;
    listed.map_err(|error| explain(&error, "list events"))
}

async fn review_rights(api: &Api, namespace: &Name, found: &Found) -> Had<Vec<Permission>> {
    let needed = rights::needed(found)?;
    let reviews = collection("/apis/authorization.k8s.io/v1", Some(namespace), "localsubjectaccessreviews");
    let request = |permission: &Permission| {
        let body = permission.review(found).to_string().into_bytes();
        reviews.create(&PostParams::default(), body).map_err(|error| error.to_string())
    };
    let replies = send_all(api, needed.iter().map(request).collect(), "create localsubjectaccessreviews").await;
    let mut denied = Vec::new();
    for (permission, reply) in needed.into_iter().zip(replies) {
        let review: Value = api::decode(&reply?).map_err(|error| error.to_string())?;
        if review["status"]["allowed"] != true {
            denied.push(permission);
        }
    }
    Ok(denied)
}
