//! Reads a whole namespace in three requests, where asking about each of its workloads would take hundreds.

use std::collections::BTreeMap;

use kube::core::params::ListParams;

use super::{
    controllers::{Channel, Controller},
    objects::{LiveWorkload, WorkloadEvent},
};
use crate::{
    commands::cluster::{Name, collection, list},
    controller::tenants::NamespaceStatus,
    k8s::client::Api,
    model::pod::Pod,
};

/// Kubernetes cuts a long name before it adds a hash to it, and leaves at least this much.
const UNCUT_BYTES: usize = 200;

/// A part is `None` if it could not be read. Each workload is then asked about, which shows why.
#[derive(Default)]
pub struct NamespaceReading {
    /// By the name of their controller.
    pods: Option<BTreeMap<String, Vec<Pod>>>,
    /// By the UID of what they are about.
    events: Option<BTreeMap<String, Vec<WorkloadEvent>>>,
    pub status: Option<NamespaceStatus>,
}

fn grouped<T>(items: Vec<T>, key: impl Fn(&T) -> Option<String>) -> BTreeMap<String, Vec<T>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for item in items {
        if let Some(key) = key(&item) {
            groups.entry(key).or_default().push(item);
        }
    }
    groups
}

impl NamespaceReading {
    pub async fn take(api: &Api, namespace: &Name, controller: Option<&Controller>) -> Self {
        let [pods, events] = ["pods", "events"].map(|resource| collection("/api/v1", Some(namespace), resource));
        let (pods, events) = tokio::join!(
            list(api, &pods, ListParams::default(), Some::<Pod>),
            list(api, &events, ListParams::default().fields("involvedObject.kind!=Pod"), Some::<WorkloadEvent>),
        );
        // After the pods, so that it is about all of them.
        let status = match controller.map(|controller| &controller.channel) {
            Some(Channel::Pages(pages)) => {
                api.call(http::Request::get(format!("{pages}/namespaces/{namespace}")).body(Vec::new())).await.ok()
            }
            Some(Channel::Lease(_)) | None => None,
        };
        Self {
            pods: pods.ok().map(|pods| grouped(pods, |pod| Some(pod.metadata.controller()?.name.clone()))),
            events: events.ok().map(|events| grouped(events, |event| Some(event.involved_object.uid.clone()))),
            status,
        }
    }

    pub fn pods_of(&self, workload: &LiveWorkload) -> Option<Vec<Pod>> {
        let name = &workload.metadata().name;
        let start = name.get(..UNCUT_BYTES).unwrap_or(name);
        let named = self.pods.as_ref()?.range(start.to_owned()..).take_while(|(owner, _)| owner.starts_with(start));
        let mut pods: Vec<Pod> = named.flat_map(|(_, pods)| pods).filter(|pod| workload.owns(pod)).cloned().collect();
        pods.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        Some(pods)
    }

    pub fn events_about(&self, workload: &LiveWorkload) -> Option<Vec<WorkloadEvent>> {
        let events = self.events.as_ref().filter(|_| workload.kind.is_some())?;
        Some(events.get(&workload.metadata().uid).cloned().unwrap_or_default())
    }
}
