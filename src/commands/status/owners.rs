//! Finds the owners that reroll cannot roll, such as Jobs and operators, from the pods that it serves.

use std::collections::BTreeMap;

use http::StatusCode;
use kube::core::params::{GetParams, ListParams};
use serde::Deserialize;
use serde_json::Value;

use super::{
    gap::{Gap, Reading},
    leader::Controllers,
    pods::LivePod,
    workload::LiveWorkload,
};
use crate::{
    commands::cluster::{Name, collection, list},
    k8s::client::Api,
    model::objects::{
        Meta, Owner,
        workload::{WorkloadKind, WorkloadName},
    },
    policy::annotations,
};

/// The pods with the sidecar that one such owner has.
pub struct OwnedPods {
    /// Stands for the owner, with the settings of its newest pod.
    pub workload: LiveWorkload,
    /// The owner, and what else a user may call these pods by: a Job's CronJob, or an operator's ReplicaSet.
    pub known_as: Vec<Owner>,
    pub pods: Vec<LivePod>,
}

#[derive(Deserialize)]
struct WithMetadata {
    metadata: Meta,
}

/// `listed` are the workloads that are known already. Their pods cost no further request.
pub async fn find_owners(
    api: &Api,
    namespace: Option<&Name>,
    params: ListParams,
    place: &str,
    listed: &[LiveWorkload],
    controllers: &Controllers,
) -> Reading<Vec<OwnedPods>> {
    let keep = |json: Value| {
        let is_served = |pod: &LivePod| {
            let has_settings = pod.metadata.annotations.keys().any(|name| annotations::is_setting(name));
            pod.has_sidecar()
                || (has_settings
                    && controllers.serving(pod.metadata.namespace.as_deref().unwrap_or_default()).is_some())
        };
        let pod = LivePod::deserialize(&json).ok().filter(is_served)?;
        let is_rollable = pod.metadata.controller().and_then(WorkloadName::of).is_some();
        (!is_rollable && !listed.iter().any(|workload| pod.belongs_to(workload))).then_some((pod, json))
    };
    let pods = list(api, &collection("/api/v1", namespace, "pods"), params, keep).await;
    let mut pods = pods.map_err(|error| Gap::of(&error, &format!("list pods in {place}")))?;
    pods.sort_by_key(|(pod, _)| std::cmp::Reverse(pod.metadata.creation_timestamp));

    let mut parents: BTreeMap<String, Reading<Option<Owner>>> = BTreeMap::new();
    let mut found: BTreeMap<String, OwnedPods> = BTreeMap::new();
    for (pod, json) in pods {
        let itself = Owner::pod(&pod.metadata.name, &pod.metadata.uid);
        let controller = pod.metadata.controller().cloned().unwrap_or(itself);
        if !parents.contains_key(&controller.uid) {
            parents.insert(controller.uid.clone(), parent_of(api, &pod, &controller).await);
        }
        let parent = match parents[&controller.uid].clone() {
            Ok(parent) => parent,
            Err(gap) if !gap.is_lasting => return Err(gap),
            // Without the permission to look, go by the label that only a Deployment's ReplicaSets give their pods.
            Err(_) if pod.metadata.labels.contains_key("pod-template-hash") => continue,
            Err(_) => None,
        };
        // A ReplicaSet is only its parent's tool. Each Job of a CronJob is a run of its own.
        let owner = parent.as_ref().filter(|_| controller.kind == "ReplicaSet").unwrap_or(&controller);
        if WorkloadName::of(owner).is_some_and(|name| name.kind != WorkloadKind::Rollout) {
            continue;
        }
        let mut workload = LiveWorkload::standing_for(owner, &json)
            .map_err(|error| Gap::lasting(format!("cannot read a pod that the API server sent: {error}")))?;
        workload.find_its_controller(controllers);
        let entry = found.entry(format!("{}/{workload}", workload.namespace()));
        let group = entry.or_insert(OwnedPods { workload, known_as: Vec::new(), pods: Vec::new() });
        group.known_as.extend(parent.into_iter().chain([controller]));
        group.pods.push(pod);
    }
    Ok(found.into_values().collect())
}

/// The controller of a pod's ReplicaSet or Job.
async fn parent_of(api: &Api, pod: &LivePod, controller: &Owner) -> Reading<Option<Owner>> {
    let (root, resource) = match (controller.api_version.as_str(), controller.kind.as_str()) {
        ("apps/v1", "ReplicaSet") => ("/apis/apps/v1", "replicasets"),
        ("batch/v1", "Job") => ("/apis/batch/v1", "jobs"),
        _ => return Ok(None),
    };
    // Whoever creates a pod can write any text as its owner's name.
    let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
    let (Ok(namespace), Ok(name)) = (namespace.parse::<Name>(), controller.name.parse::<Name>()) else {
        return Ok(None);
    };
    let request = collection(root, Some(&namespace), resource).get_metadata(&name.to_string(), &GetParams::default());
    match api.call::<WithMetadata, _>(request).await {
        Ok(object) => Ok(object.metadata.controller().cloned()),
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
        Err(error) => Err(Gap::of(&error, &format!("get {resource}"))),
    }
}
