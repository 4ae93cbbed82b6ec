//! Finds the controllers in the cluster, and asks each leader what it serves.
//!
//! A tenant may not do that, and reads what the leader has written on a Lease in the tenant's own namespace.

use std::{sync::Arc, time::Duration};

use kube::core::params::ListParams;

use super::{ReadFailure, ReadResult, objects::metrics_port};
use crate::{
    commands::cluster::{Name, collection, list, place, workloads},
    controller::{
        endpoints::ServedScope,
        tenants::{self, NamespaceStatus},
    },
    k8s::{client::Api, error::ApiError},
    model::{clock::Time, meta::MetadataOnly, pod::Pod},
    workload::WorkloadKind,
};

/// As the chart labels its pods.
const CONTROLLER_LABELS: &str = "app.kubernetes.io/name=reroll,app.kubernetes.io/component=controller";
/// Where the plain manifests install it.
const USUAL_NAMESPACE: &str = "reroll";
/// The leader writes each Lease at least every two minutes.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Controller {
    /// `NAMESPACE/NAME` of its pod.
    pub pod: String,
    pub channel: Channel,
    pub served: Arc<ServedScope>,
}

/// How to learn the status of a pod from it.
#[derive(Clone)]
pub enum Channel {
    /// The path of its pages, through the API server.
    Pages(String),
    Lease(Arc<NamespaceStatus>),
}

#[derive(Default)]
pub struct Controllers {
    pub leaders: Vec<Controller>,
    /// Set if there is a controller whose leader could not be asked.
    pub read_failure: Option<ReadFailure>,
}

impl Controllers {
    /// Looks in the `chosen` namespace, or else wherever the caller may list pods. `own` is the one being reported on.
    pub async fn find(api: &Api, chosen: Option<&Name>, own: Option<&Name>) -> Self {
        let mut found = Self::default();
        match search(api, chosen, own).await {
            Ok(pods) => {
                for pod in pods {
                    match ask(api, &pod).await {
                        Ok(leader) => found.leaders.push(leader),
                        Err(read_failure) => found.read_failure = Some(read_failure),
                    }
                }
            }
            Err(read_failure) => found.read_failure = Some(read_failure),
        }
        found.read_failure.take_if(|read_failure| !read_failure.is_lasting && !found.leaders.is_empty());
        if found.read_failure.as_ref().is_some_and(|read_failure| read_failure.is_lasting) {
            found.read_the_leases(api, own).await;
        }
        found
    }

    /// `None` if no controller serves the namespace.
    pub fn serving(&self, namespace: &str) -> Option<ReadResult<Controller>> {
        let serves = |leader: &&Controller| leader.served.serves(namespace);
        self.leaders.iter().find(serves).cloned().map(Ok).or(self.read_failure.clone().map(Err))
    }

    async fn read_the_leases(&mut self, api: &Api, namespace: Option<&Name>) {
        let read = |MetadataOnly { metadata }| {
            let mut status: NamespaceStatus =
                serde_json::from_str(metadata.annotations.get(tenants::ANNOTATION)?).ok()?;
            // Whoever can write the Lease must not speak for another namespace.
            status.served.namespaces = Some([metadata.namespace?].into());
            Some(status)
        };
        let leases = collection("/apis/coordination.k8s.io/v1", namespace, "leases");
        let params = ListParams::default().fields(&format!("metadata.name={}", tenants::LEASE));
        let statuses = match list(api, &leases, params, read).await {
            Ok(statuses) => statuses,
            Err(error) => {
                let nor = ReadFailure::of(&error, &format!("list lease/{} in {}", tenants::LEASE, place(namespace)));
                let first = self.read_failure.take().map(|first| first.cause).unwrap_or_default();
                self.read_failure = Some(ReadFailure { cause: format!("{first}, and {}", nor.cause), ..nor });
                return;
            }
        };
        if let (Some(namespace), true) = (namespace, statuses.is_empty()) {
            let cause = format!("no controller has reported on namespace {namespace}, so probably none serves it");
            self.read_failure = Some(ReadFailure::lasting(cause));
        }
        for status in statuses {
            if Time::now().since(status.time) > LONGEST_SILENCE {
                let cause = format!("the controller {} has not reported since {}", status.leader, status.time);
                self.read_failure = Some(ReadFailure::passing(cause));
                continue;
            }
            let (pod, served) = (status.leader.clone(), Arc::new(status.served.clone()));
            self.leaders.push(Controller { pod, served, channel: Channel::Lease(Arc::new(status)) });
        }
    }
}

/// The namespaces in which a controller is installed, whether or not it runs.
pub async fn homes(api: &Api, namespace: Option<&Name>) -> Result<Vec<Name>, ApiError> {
    let home = |deployment: MetadataOnly| deployment.metadata.namespace?.parse().ok();
    let params = ListParams::default().labels(CONTROLLER_LABELS);
    let mut homes = list(api, &workloads(WorkloadKind::Deployment, namespace), params, home).await?;
    homes.dedup();
    Ok(homes)
}

/// Fails if a controller is installed and has no pod, or if the caller may not look where one would usually be.
async fn search(api: &Api, chosen: Option<&Name>, own: Option<&Name>) -> ReadResult<Vec<Pod>> {
    match search_in(api, chosen).await {
        Err(read_failure) if chosen.is_none() && read_failure.is_lasting => {}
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

async fn search_in(api: &Api, namespace: Option<&Name>) -> ReadResult<Vec<Pod>> {
    let params = ListParams::default().labels(CONTROLLER_LABELS);
    let listed =
        list(api, &collection("/api/v1", namespace, "pods"), params, |pod: Pod| pod.is_active().then_some(pod)).await;
    let attempt = format!("list pods in {}, to find a controller", place(namespace));
    let pods = listed.map_err(|error| ReadFailure::of(&error, &attempt))?;
    if !pods.is_empty() {
        return Ok(pods);
    }
    match homes(api, namespace).await.unwrap_or_default().first() {
        Some(home) => {
            Err(ReadFailure::passing(format!("the controller in namespace {home} is down: it has no running pod")))
        }
        None => Ok(pods),
    }
}

async fn ask(api: &Api, pod: &Pod) -> ReadResult<Controller> {
    let name = |text: &str| text.parse::<Name>().map_err(|error| ReadFailure::lasting(error.to_string()));
    let (namespace, name) = (name(pod.metadata.namespace.as_deref().unwrap_or_default())?, name(&pod.metadata.name)?);
    let pages = format!("/api/v1/namespaces/{namespace}/pods/{name}:{}/proxy", metrics_port(&pod.spec.containers));
    let served = api.call(http::Request::get(format!("{pages}/scope")).body(Vec::new())).await.map_err(|error| {
        if error.is(http::StatusCode::FORBIDDEN) {
            ReadFailure::of(&error, &format!("get pods/proxy in namespace {namespace}, where the controller is"))
        } else {
            ReadFailure::passing(format!("no replica of the controller in namespace {namespace} answers as the leader"))
        }
    })?;
    Ok(Controller { pod: format!("{namespace}/{name}"), channel: Channel::Pages(pages), served: Arc::new(served) })
}
