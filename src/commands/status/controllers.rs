//! Finds the controllers in a cluster, and asks each for its scope.

use kube::core::params::ListParams;

use super::{
    gap::{Gap, Reading},
    leader::{Controller, Controllers},
    pods::LivePod,
};
use crate::{
    commands::cluster::{Name, collection, list},
    k8s::client::Api,
};

/// As the chart labels its pods.
const LABELS: &str = "app.kubernetes.io/name=reroll,app.kubernetes.io/component=controller";
/// Where the plain manifests install it.
const USUAL_NAMESPACE: &str = "reroll";

impl Controllers {
    /// Looks in the `chosen` namespace, or else wherever the caller may list pods. `own` is the one being reported on.
    pub async fn find(api: &Api, chosen: Option<&Name>, own: Option<&Name>) -> Self {
        let pods = match list_pods(api, chosen).await {
            Ok(pods) => pods,
            Err(gap) if chosen.is_some() || !gap.is_lasting => return Self { gap: Some(gap), ..Self::default() },
            Err(_) => {
                let mut pods = Vec::new();
                let usual = USUAL_NAMESPACE.parse().ok();
                for namespace in usual.iter().chain(own.filter(|own| Some(*own) != usual.as_ref())) {
                    pods.extend(list_pods(api, Some(namespace)).await.unwrap_or_default());
                }
                pods
            }
        };
        let mut found = Self::default();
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

async fn list_pods(api: &Api, namespace: Option<&Name>) -> Reading<Vec<LivePod>> {
    let (pods, params) = (collection("/api/v1", namespace, "pods"), ListParams::default().labels(LABELS));
    let listed = list(api, &pods, params, |pod: LivePod| pod.is_active().then_some(pod)).await;
    listed.map_err(|error| Gap::of(&error, "list the controller's pods"))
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
