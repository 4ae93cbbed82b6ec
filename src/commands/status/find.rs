//! Finds the workloads that the user asked for: by name, by label, or by a source that they watch.

use http::StatusCode;
use kube::core::params::{GetParams, ListParams};
use serde_json::Value;

use tokio::sync::OnceCell;

use super::{
    gap::{Gap, Reading},
    leader::Controllers,
    owners::{OwnedPods, find_owners},
    pods::LivePod,
    scope::Scope,
    workload::LiveWorkload,
};
use crate::{
    commands::{
        cluster::{Name, WorkloadArgument, collection, get_lender, list, workloads},
        sources::references_of,
    },
    k8s::client::Api,
    model::{objects::workload::WorkloadKind, source::SourceKind},
    policy::references::References,
};

#[derive(Default)]
pub struct Found {
    /// In the order in which they are shown.
    pub workloads: Vec<FoundWorkload>,
    /// Why the search may have missed some.
    pub unlisted: Vec<Gap>,
}

pub struct FoundWorkload {
    pub workload: LiveWorkload,
    /// Set if the workload was found from its pods.
    pub pods: Option<Vec<LivePod>>,
}

impl From<OwnedPods> for FoundWorkload {
    fn from(owned: OwnedPods) -> Self {
        Self { workload: owned.workload, pods: Some(owned.pods) }
    }
}

/// Someone who asks about a workload with a sidecar is spared the search for controllers.
struct LazyControllers<'a> {
    api: &'a Api,
    scope: &'a Scope,
    found: OnceCell<Controllers>,
}

impl LazyControllers<'_> {
    async fn get(&self) -> &Controllers {
        let Scope { controller_namespace, namespace, .. } = self.scope;
        self.found.get_or_init(|| Controllers::find(self.api, controller_namespace.as_ref(), namespace.as_ref())).await
    }
}

/// Fails if a name is not found, or if nothing can be listed.
pub async fn find(api: &Api, scope: &Scope) -> Reading<Found> {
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
    Ok(found)
}

fn keep_the_dependents(found: &mut Found, scope: &Scope) {
    found.workloads.retain(|FoundWorkload { workload, .. }| {
        let depends = !workload.watches_among(&scope.sources).is_empty();
        let asks_for_a_secret = scope.sources.iter().any(|source| source.kind == SourceKind::Secret);
        if let (false, true, Err(gap)) = (depends, asks_for_a_secret, &workload.references) {
            let cause = format!("{} in namespace {} to find references", gap.cause, workload.namespace());
            found.unlisted.push(Gap { cause, ..gap.clone() });
        }
        depends
    });
    found.unlisted.dedup();
}

async fn get_named(api: &Api, scope: &Scope, controllers: &LazyControllers<'_>) -> Reading<Vec<FoundWorkload>> {
    let mut named = Vec::new();
    for WorkloadArgument { kind, name } in &scope.workloads {
        let json = api
            .call(workloads(*kind, scope.namespace.as_ref()).get(&name.to_string(), &GetParams::default()))
            .await
            .map_err(|error| {
                let gap = Gap::of(&error, &format!("get {kind}/{name} in {}", scope.place()));
                Gap { is_lasting: gap.is_lasting || error.is(StatusCode::NOT_FOUND), ..gap }
            })?;
        let mut workload = read(*kind, json)?;
        find_the_lender(api, &mut workload).await?;
        if !workload.has_sidecar() {
            workload.find_its_controller(controllers.get().await);
        }
        named.push(FoundWorkload { workload, pods: None });
    }
    if scope.owners.is_empty() {
        return Ok(named);
    }
    let mut owners =
        find_owners(api, scope.namespace.as_ref(), ListParams::default(), &scope.place(), &[], controllers.get().await)
            .await?;
    for argument in &scope.owners {
        if !owners.iter().flat_map(|owned| &owned.known_as).any(|owner| argument.names(owner)) {
            return Err(Gap::lasting(format!(
                "{argument} is not the owner of any pod that reroll serves in {}. To list the owners, leave out the name",
                scope.place()
            )));
        }
    }
    owners.retain(|owned| owned.known_as.iter().any(|owner| scope.owners.iter().any(|it| it.names(owner))));
    named.extend(owners.into_iter().map(FoundWorkload::from));
    Ok(named)
}

/// Every workload that uses reroll and has the labels.
async fn search(api: &Api, scope: &Scope, controllers: &LazyControllers<'_>) -> Reading<Found> {
    let controllers = controllers.get().await;
    let params = ListParams { label_selector: scope.selector.clone(), ..ListParams::default() };
    let (rollable, mut unlisted) = list_workloads(api, scope, &params, controllers).await?;
    let mut owners =
        match find_owners(api, scope.namespace.as_ref(), params, &scope.place(), &rollable, controllers).await {
            Ok(owners) => owners,
            Err(gap) => {
                unlisted.push(Gap { cause: format!("{} to find Jobs and other owners", gap.cause), ..gap });
                Vec::new()
            }
        };
    // Finished Jobs stay around, and have no config to keep up with.
    owners.retain(|owned| owned.pods.iter().any(LivePod::is_active));

    let mut workloads: Vec<_> = rollable.into_iter().map(|workload| FoundWorkload { workload, pods: None }).collect();
    workloads.extend(owners.into_iter().map(FoundWorkload::from));
    for FoundWorkload { workload, .. } in &mut workloads {
        workload.references = find_references(api, workload).await;
    }
    Ok(Found { workloads, unlisted })
}

/// The workloads that use reroll, and the reason for each kind that the caller may not list.
async fn list_workloads(
    api: &Api,
    scope: &Scope,
    params: &ListParams,
    controllers: &Controllers,
) -> Reading<(Vec<LiveWorkload>, Vec<Gap>)> {
    let (mut found, mut unlisted) = (Vec::new(), Vec::new());
    for kind in WorkloadKind::ALL {
        let keep = |json| match read(kind, json) {
            Ok(mut workload) => {
                workload.find_its_controller(controllers);
                (workload.uses_reroll() || workload.object.lender_name().is_some()).then_some(Ok(workload))
            }
            Err(gap) => Some(Err(gap)),
        };
        match list(api, &workloads(kind, scope.namespace.as_ref()), params.clone(), keep).await {
            Ok(more) => found.extend(more.into_iter().collect::<Reading<Vec<_>>>()?),
            // Most clusters have no Rollouts. Where they cannot be listed, they are still found from their pods.
            Err(error)
                if kind == WorkloadKind::Rollout
                    && (error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::FORBIDDEN)) => {}
            Err(error) => {
                let gap = Gap::of(&error, &format!("list {} in {}", kind.resource(), scope.place()));
                // The caller may be allowed to list the other kinds. Any other error would only repeat.
                if !error.is(StatusCode::FORBIDDEN) {
                    return Err(gap);
                }
                unlisted.push(gap);
            }
        }
    }
    if unlisted.len() == WorkloadKind::BUILT_IN.len() && found.is_empty() {
        return Err(Gap::lasting(unlisted.into_iter().map(|gap| gap.cause).collect::<Vec<_>>().join("; ")));
    }
    for workload in &mut found {
        find_the_lender(api, workload).await?;
        workload.find_its_controller(controllers);
    }
    found.retain(LiveWorkload::uses_reroll);
    Ok((found, unlisted))
}

async fn find_the_lender(api: &Api, workload: &mut LiveWorkload) -> Reading<()> {
    let lender = get_lender(api, &workload.json).await.map_err(|error| Gap::of(&error, "get deployments"))?;
    let borrowed = lender.map(|lender| workload.borrow_from(&lender)).transpose();
    borrowed.map(drop).map_err(|_| Gap::lasting("cannot read a deployment that the API server sent"))
}

fn read(kind: WorkloadKind, json: Value) -> Reading<LiveWorkload> {
    LiveWorkload::read(kind, json)
        .map_err(|error| Gap::lasting(format!("cannot read a {kind} that the API server sent: {error}")))
}

async fn find_references(api: &Api, workload: &LiveWorkload) -> Reading<References> {
    let (policy, mut found) = (workload.policy().policy, References::new());
    let namespace: Name = workload.checked_namespace()?;
    let config_maps = policy.sources.keys().filter(|source| source.kind == SourceKind::ConfigMap);
    for source in config_maps.filter(|source| !policy.referring_keys(source).is_empty()) {
        let request = collection("/api/v1", Some(&namespace), "configmaps").get(&source.name, &GetParams::default());
        let references = match api.call(request).await {
            Ok(object) => references_of(&object, source, &policy),
            Err(error) if error.is(StatusCode::NOT_FOUND) => Vec::new(),
            Err(error) => return Err(Gap::of(&error, &format!("get {source}"))),
        };
        found.insert(source.clone(), references);
    }
    Ok(found)
}
