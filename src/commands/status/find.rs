//! Finds the workloads that the user asked for: by name, by label, or by a source that they watch.

use std::collections::BTreeMap;

use http::StatusCode;
use kube::core::params::{GetParams, ListParams};
use serde_json::{Value, value::RawValue};
use tokio::sync::OnceCell;

use super::{
    OwnerArgument, ReadFailure, ReadResult, SearchScope,
    controllers::Controllers,
    objects::LiveWorkload,
    suspensions::{self, Freeze},
};
use crate::{
    commands::{
        cluster::{Name, WorkloadArgument, collection, get_workload_ref, list, workloads},
        sources::references_of,
    },
    k8s::{client::Api, error::decode},
    model::{
        meta::{MetadataOnly, Owner},
        pod::Pod,
        source::SourceKind,
    },
    policy::{annotations, watched::References},
    workload::{WorkloadKind, WorkloadName},
};

#[derive(Default)]
pub struct Found {
    /// In the order in which they are shown.
    pub workloads: Vec<FoundWorkload>,
    /// Why the search may have missed some.
    pub unlisted: Vec<ReadFailure>,
    pub freezes: Vec<Freeze>,
}

pub struct FoundWorkload {
    pub workload: LiveWorkload,
    /// Set if the workload was found from its pods.
    pub pods: Option<Vec<Pod>>,
}

impl From<OwnedPods> for FoundWorkload {
    fn from(owned: OwnedPods) -> Self {
        Self { workload: owned.workload, pods: Some(owned.pods) }
    }
}

/// Someone who asks about a workload with a sidecar is spared the search for controllers.
struct LazyControllers<'a> {
    api: &'a Api,
    scope: &'a SearchScope,
    found: OnceCell<Controllers>,
}

impl LazyControllers<'_> {
    async fn get(&self) -> &Controllers {
        let SearchScope { controller_namespace, namespace, .. } = self.scope;
        self.found.get_or_init(|| Controllers::find(self.api, controller_namespace.as_ref(), namespace.as_ref())).await
    }
}

/// Fails if a name is not found, or if nothing can be listed.
pub async fn find(api: &Api, scope: &SearchScope) -> ReadResult<Found> {
    let controllers = LazyControllers { api, scope, found: OnceCell::new() };
    let mut found = if scope.needs_a_search() { search(api, scope, &controllers).await? } else { Found::default() };
    if !scope.sources.is_empty() {
        keep_the_dependents(&mut found, scope);
    }
    for mut named in get_named(api, scope, &controllers).await? {
        named.workload.references = find_references(api, &named.workload).await;
        found.workloads.push(named);
    }
    let place = |FoundWorkload { workload, .. }: &FoundWorkload| {
        (workload.namespace().to_owned(), workload.kind.is_none(), workload.kind, workload.to_string())
    };
    found.workloads.sort_by_cached_key(place);
    found.workloads.dedup_by_key(|found| place(found));
    let leaders = controllers.found.get().map_or(&[][..], |controllers| &controllers.leaders);
    let workloads: Vec<_> = found.workloads.iter().map(|found| &found.workload).collect();
    found.freezes = suspensions::find(api, scope.namespace.as_ref(), leaders, &workloads).await;
    Ok(found)
}

fn keep_the_dependents(found: &mut Found, scope: &SearchScope) {
    found.workloads.retain(|FoundWorkload { workload, .. }| {
        let depends = !workload.watches_among(&scope.sources).is_empty();
        let asks_for_a_secret = scope.sources.iter().any(|source| source.kind == SourceKind::Secret);
        if let (false, true, Err(read_failure)) = (depends, asks_for_a_secret, &workload.references) {
            let cause = format!("{} in namespace {} to find references", read_failure.cause, workload.namespace());
            found.unlisted.push(ReadFailure { cause, ..read_failure.clone() });
        }
        depends
    });
    found.unlisted.dedup();
}

async fn get_named(
    api: &Api,
    scope: &SearchScope,
    controllers: &LazyControllers<'_>,
) -> ReadResult<Vec<FoundWorkload>> {
    let (mut named, mut by_their_pods) = (Vec::new(), scope.owners.clone());
    for WorkloadArgument { kind, name } in &scope.workloads {
        let json = api
            .call(workloads(*kind, scope.namespace.as_ref()).get(&name.to_string(), &GetParams::default()))
            .await
            .map_err(|error| {
                let read_failure = ReadFailure::of(&error, &format!("get {kind}/{name} in {}", scope.place()));
                ReadFailure { is_lasting: read_failure.is_lasting || error.is(StatusCode::NOT_FOUND), ..read_failure }
            })?;
        let mut workload = read(*kind, json)?;
        // Its settings are then for the pods of each Job.
        if *kind == WorkloadKind::CronJob && !workload.uses_reroll() {
            by_their_pods.push(OwnerArgument { kind: kind.to_string(), name: name.to_string() });
            continue;
        }
        resolve_workload_ref(api, &mut workload).await?;
        if !workload.has_sidecar() {
            workload.find_its_controller(controllers.get().await);
        }
        named.push(FoundWorkload { workload, pods: None });
    }
    if by_their_pods.is_empty() {
        return Ok(named);
    }
    let mut owners =
        find_owners(api, scope.namespace.as_ref(), ListParams::default(), &scope.place(), &[], controllers.get().await)
            .await?;
    for argument in &by_their_pods {
        if !owners.iter().flat_map(|owned| &owned.known_as).any(|owner| argument.names(owner)) {
            return Err(ReadFailure::lasting(format!(
                "{argument} is not the owner of any pod that reroll serves in {}. To list the owners, leave out the name",
                scope.place()
            )));
        }
    }
    owners.retain(|owned| owned.known_as.iter().any(|owner| by_their_pods.iter().any(|it| it.names(owner))));
    named.extend(owners.into_iter().map(FoundWorkload::from));
    Ok(named)
}

/// Every workload that uses reroll and has the labels.
async fn search(api: &Api, scope: &SearchScope, controllers: &LazyControllers<'_>) -> ReadResult<Found> {
    let controllers = controllers.get().await;
    let params = ListParams { label_selector: scope.selector.clone(), ..ListParams::default() };
    let (rollable, mut unlisted) = list_workloads(api, scope, &params, controllers).await?;
    let mut owners =
        match find_owners(api, scope.namespace.as_ref(), params, &scope.place(), &rollable, controllers).await {
            Ok(owners) => owners,
            Err(read_failure) => {
                unlisted.push(ReadFailure {
                    cause: format!("{} to find Jobs and other owners", read_failure.cause),
                    ..read_failure
                });
                Vec::new()
            }
        };
    // Finished Jobs stay around, and have no config to keep up with.
    owners.retain(|owned| owned.pods.iter().any(Pod::is_active));

    let mut workloads: Vec<_> = rollable.into_iter().map(|workload| FoundWorkload { workload, pods: None }).collect();
    workloads.extend(owners.into_iter().map(FoundWorkload::from));
    for FoundWorkload { workload, .. } in &mut workloads {
        workload.references = find_references(api, workload).await;
    }
    Ok(Found { workloads, unlisted, freezes: Vec::new() })
}

/// The workloads that use reroll, and the reason for each kind that the caller may not list.
async fn list_workloads(
    api: &Api,
    scope: &SearchScope,
    params: &ListParams,
    controllers: &Controllers,
) -> ReadResult<(Vec<LiveWorkload>, Vec<ReadFailure>)> {
    let (mut found, mut unlisted) = (Vec::new(), Vec::new());
    for kind in WorkloadKind::ALL {
        let keep = |json| match read(kind, json) {
            Ok(mut workload) => {
                workload.find_its_controller(controllers);
                (workload.uses_reroll() || workload.object.workload_ref_name().is_some()).then_some(Ok(workload))
            }
            Err(read_failure) => Some(Err(read_failure)),
        };
        match list(api, &workloads(kind, scope.namespace.as_ref()), params.clone(), keep).await {
            Ok(more) => found.extend(more.into_iter().collect::<ReadResult<Vec<_>>>()?),
            // Most clusters have no Rollouts. Where they cannot be listed, they are still found from their pods.
            Err(error)
                if !kind.is_always_served() && (error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::FORBIDDEN)) => {
            }
            Err(error) => {
                let read_failure = ReadFailure::of(&error, &format!("list {} in {}", kind.resource(), scope.place()));
                // The caller may be allowed to list the other kinds. Any other error would only repeat.
                if !error.is(StatusCode::FORBIDDEN) {
                    return Err(read_failure);
                }
                unlisted.push(read_failure);
            }
        }
    }
    if unlisted.len() == WorkloadKind::BUILT_IN.len() && found.is_empty() {
        return Err(ReadFailure::lasting(
            unlisted.into_iter().map(|read_failure| read_failure.cause).collect::<Vec<_>>().join("; "),
        ));
    }
    for workload in &mut found {
        resolve_workload_ref(api, workload).await?;
        workload.find_its_controller(controllers);
    }
    found.retain(LiveWorkload::uses_reroll);
    Ok((found, unlisted))
}

async fn resolve_workload_ref(api: &Api, workload: &mut LiveWorkload) -> ReadResult<()> {
    let workload_ref =
        get_workload_ref(api, &workload.json).await.map_err(|error| ReadFailure::of(&error, "get deployments"))?;
    let resolved = workload_ref.map(|workload_ref| workload.take_template_from(&workload_ref)).transpose();
    resolved.map(drop).map_err(|_| ReadFailure::lasting("cannot read a deployment that the API server sent"))
}

fn read(kind: WorkloadKind, json: Value) -> ReadResult<LiveWorkload> {
    LiveWorkload::read(kind, json)
        .map_err(|error| ReadFailure::lasting(format!("cannot read a {kind} that the API server sent: {error}")))
}

async fn find_references(api: &Api, workload: &LiveWorkload) -> ReadResult<References> {
    let (policy, mut found) = (workload.policy().policy, References::new());
    let namespace: Name = workload.checked_namespace()?;
    let config_maps = policy.sources.keys().filter(|source| source.kind == SourceKind::ConfigMap);
    for source in config_maps.filter(|source| !policy.referring_keys(source).is_empty()) {
        let request = collection("/api/v1", Some(&namespace), "configmaps").get(&source.name, &GetParams::default());
        let references = match api.call(request).await {
            Ok(object) => references_of(&object, source, &policy),
            Err(error) if error.is(StatusCode::NOT_FOUND) => Vec::new(),
            Err(error) => return Err(ReadFailure::of(&error, &format!("get {source}"))),
        };
        found.insert(source.clone(), references);
    }
    Ok(found)
}

/// The pods with the sidecar that one such owner has.
struct OwnedPods {
    /// Stands for the owner, with the settings of its newest pod.
    workload: LiveWorkload,
    /// The owner, and what else a user may call these pods by: a Job's CronJob, or an operator's ReplicaSet.
    known_as: Vec<Owner>,
    pods: Vec<Pod>,
}

/// Finds the owners that reroll cannot roll, such as Jobs and operators, from the pods that it serves.
///
/// `listed` are the workloads that are known already. Their pods cost no further request.
async fn find_owners(
    api: &Api,
    namespace: Option<&Name>,
    params: ListParams,
    place: &str,
    listed: &[LiveWorkload],
    controllers: &Controllers,
) -> ReadResult<Vec<OwnedPods>> {
    let mut by_namespace: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for workload in listed {
        by_namespace.entry(&workload.metadata().namespace).or_default().push(workload);
    }
    let neighbours = |pod: &Pod| by_namespace.get(&pod.metadata.namespace).into_iter().flatten();
    let keep = |json: Box<RawValue>| {
        let is_served = |pod: &Pod| {
            let has_settings = pod.metadata.annotations.keys().any(|name| annotations::is_setting(name));
            pod.has_sidecar()
                || (has_settings
                    && controllers.serving(pod.metadata.namespace.as_deref().unwrap_or_default()).is_some())
        };
        let pod = decode(json.get().as_bytes()).ok().filter(is_served)?;
        let is_rollable = pod.metadata.controller().and_then(WorkloadName::of).is_some();
        let is_new = !is_rollable && !neighbours(&pod).any(|workload| workload.owns(&pod));
        Some((pod, is_new.then(|| decode::<Value>(json.get().as_bytes()))?.ok()?))
    };
    let pods = list(api, &collection("/api/v1", namespace, "pods"), params, keep).await;
    let mut pods = pods.map_err(|error| ReadFailure::of(&error, &format!("list pods in {place}")))?;
    pods.sort_by_key(|(pod, _)| std::cmp::Reverse(pod.metadata.creation_timestamp));

    let mut parents: BTreeMap<String, ReadResult<Option<Owner>>> = BTreeMap::new();
    let mut found: BTreeMap<String, OwnedPods> = BTreeMap::new();
    for (pod, json) in pods {
        let itself = Owner::pod(&pod.metadata.name, &pod.metadata.uid);
        let controller = pod.metadata.controller().cloned().unwrap_or(itself);
        if !parents.contains_key(&controller.uid) {
            parents.insert(controller.uid.clone(), parent_of(api, &pod, &controller).await);
        }
        let parent = match parents[&controller.uid].clone() {
            Ok(parent) => parent,
            Err(read_failure) if !read_failure.is_lasting => return Err(read_failure),
            // Without the permission to look, go by the label that only a Deployment's ReplicaSets give their pods.
            Err(_) if pod.metadata.labels.contains_key("pod-template-hash") => continue,
            Err(_) => None,
        };
        // A ReplicaSet is only its parent's tool. Each Job of a CronJob is a run of its own.
        let owner = parent.as_ref().filter(|_| controller.kind == "ReplicaSet").unwrap_or(&controller);
        if WorkloadName::of(owner).is_some_and(|name| name.kind.is_always_served()) {
            continue;
        }
        let mut workload = LiveWorkload::standing_for(owner, &json)
            .map_err(|error| ReadFailure::lasting(format!("cannot read a pod that the API server sent: {error}")))?;
        workload.find_its_controller(controllers);
        let entry = found.entry(format!("{}/{workload}", workload.namespace()));
        let group = entry.or_insert(OwnedPods { workload, known_as: Vec::new(), pods: Vec::new() });
        group.known_as.extend(parent.into_iter().chain([controller]));
        group.pods.push(pod);
    }
    Ok(found.into_values().collect())
}

/// The controller of a pod's ReplicaSet or Job.
async fn parent_of(api: &Api, pod: &Pod, controller: &Owner) -> ReadResult<Option<Owner>> {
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
    match api.call::<MetadataOnly, _>(request).await {
        Ok(object) => Ok(object.metadata.controller().cloned()),
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
        Err(error) => Err(ReadFailure::of(&error, &format!("get {resource}"))),
    }
}
