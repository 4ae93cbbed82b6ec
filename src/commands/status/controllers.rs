//! Finds the controllers in a cluster, and asks each for its scope.

use kube::core::params::ListParams;

use super::{
    gap::{Gap, Reading},
    leader::{Controller, Controllers},
    pods::LivePod,
};
use crate::{
    commands::cluster::{Name, collection, list, workloads},
    k8s::client::Api,
    model::objects::workload::{Workload, WorkloadKind},
};

/// As the chart labels its pods.
const LABELS: &str = "app.kubernetes.io/name=reroll,app.kubernetes.io/component=controller";
/// Where the plain manifests install it.
const USUAL_NAMESPACE: &str = "reroll";

impl Controllers {
    /// Looks in the `chosen` namespace, or else wherever the caller may list pods. `own` is the one being reported on.
    pub async fn find(api: &Api, chosen: Option<&Name>, own: Option<&Name>) -> Self {
        let mut found = Self::default();
        let pods = match search(api, chosen, own).await {
            Ok(pods) => pods,
            Err(gap) => return Self { gap: Some(gap), ..found },
        };
        for pod in pods {
            match ask(api, &pod).await {
                Ok(leader) => found.leaders.push(leader),
                Err(gap) => found.gap = Some(gap),
            }
        }
        found.gap.take_if(|gap| !gap.is_lasting && !found.leaders.is_empty());
        found
    }
}

/// Fails if a controller is installed and has no pod, or if the caller may not look where one would usually be.
async fn search(api: &Api, chosen: Option<&Name>, own: Option<&Name>) -> Reading<Vec<LivePod>> {
    match search_in(api, chosen).await {
        Err(gap) if chosen.is_none() && gap.is_lasting => {}
        found => return found,
    }
    let usual = USUAL_NAMESPACE.parse().ok();
    let found = search_in(api, usual.as_ref()).await;
    let in_its_own = match own.filter(|own| Some(*own) != usual.as_ref()) {
        Some(own) => search_in(api, Some(own)).await.unwrap_or_default(),
        None => Vec::new(),
    };
    if in_its_own.is_empty() { found } else { Ok(in_its_own.into_iter().chain(found.unwrap_or_default()).collect()) }
}

async fn search_in(api: &Api, namespace: Option<&Name>) -> Reading<Vec<LivePod>> {
    let params = || ListParams::default().labels(LABELS);
    let listed =
        list(api, &collection("/api/v1", namespace, "pods"), params(), |pod: LivePod| pod.is_active().then_some(pod))
            .await;
    let place = namespace.map_or("all namespaces".to_owned(), |namespace| format!("namespace {namespace}"));
    let pods = listed.map_err(|error| Gap::of(&error, &format!("list pods in {place}, to find a controller")))?;
    if !pods.is_empty() {
        return Ok(pods);
    }
    let deployments = workloads(WorkloadKind::Deployment, namespace);
    match list(api, &deployments, params(), |it: Workload| it.metadata.namespace).await.unwrap_or_default().first() {
        Some(home) => Err(Gap::passing(format!("the controller in namespace {home} is down: it has no running pod"))),
        None => Ok(pods),
    }
}

async fn ask(api: &Api, pod: &LivePod) -> Reading<Controller> {
    let name = |text: &str| text.parse::<Name>().map_err(|error| Gap::lasting(error.to_string()));
    let (namespace, name) = (name(pod.metadata.namespace.as_deref().unwrap_or_default())?, name(&pod.metadata.name)?);
    let pages = format!("/api/v1/namespaces/{namespace}/pods/{name}:{}/proxy", pod.controller_port());
    let served = api.call(http::Request::get(format!("{pages}/scope")).body(Vec::new())).await.map_err(|error| {
        if error.is(http::StatusCode::FORBIDDEN) {
            Gap::of(&error, &format!("get pods/proxy in namespace {namespace}, where the controller is"))
        } else {
            Gap::passing(format!("no replica of the controller in namespace {namespace} answers as the leader"))
        }
    })?;
    Ok(Controller { pod: format!("{namespace}/{name}"), pages, served })
}
