//! The watches of the controller's scope, and what each does with the objects that pass.
//!
//! Of the sources, it reads those that workloads watch, and digests each of their versions. No value outlasts that, or
//! its check.

use std::{collections::BTreeSet, time::Duration};

use http::StatusCode;
use kube::core::{
    Selector, SelectorExt,
    params::{GetParams, ListParams},
};

use super::{
    Context,
    scope::NamespaceScope,
    state::{LeaderState, PendingCheck, Resource, SharedState, WatchStatus, WatchTarget},
};
use crate::{
    argocd::{lint, references},
    decide::{
        fleet::{
            HELM_SECRET, ObjectKind, ReleaseSecret,
            source_cache::{Arrived, SourceContent},
        },
        input::WantedObject,
    },
    k8s::{
        client::Api,
        collection::{self, CollectionEvent, CollectionWatch, Pager},
        error::{ApiError, decode},
        response::ObjectIdentity,
        source::Digesting,
        source_object::SourceObject,
    },
    model::{
        clock::Time,
        digest::Digest,
        meta::{Meta, MetadataOnly},
        source::{Source, SourceKind},
    },
    runtime::gate,
    workload::{JOB_LABEL, TemplateWriters, Workload},
};

/// A pod that has ended holds no config.
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Never returns.
pub async fn follow(target: WatchTarget, context: &Context, shared: &SharedState) {
    let (group, resource) = target.resource.group_and_name();
    let labels = (target.resource == Resource::Object(ObjectKind::Job)).then(|| JOB_LABEL.to_owned());
    let fields = (target.resource == Resource::Object(ObjectKind::Pod)).then_some(NOT_ENDED);
    // Of all the sources, only those that a workload watches are read.
    let lists_objects = !matches!(target.resource, Resource::Source(_));
    let watch = CollectionWatch {
        api: context.watching.within(&target.namespace),
        group,
        resource,
        labels,
        fields,
        lists_objects,
    };
    let name = target.to_string();
    context.metrics.note_contact(&name, Some(Time::EPOCH));
    let tell = |event: CollectionEvent<'_>| {
        match &event {
            CollectionEvent::Failed(error) if is_absent(&target, error) => {
                context.metrics.note_contact(&name, None);
                let is_news = shared.peek(|state| state.watches.statuses.get(&target) != Some(&WatchStatus::Refused));
                if is_news && error.is(StatusCode::FORBIDDEN) {
                    tracing::info!("not serving {name}, since the controller's role does not allow them");
                }
            }
            CollectionEvent::Failed(error) => {
                tracing::warn!("cannot watch {name}: {}", error.explained(resource != "secrets"));
            }
            CollectionEvent::Listing | CollectionEvent::Listed(_) | CollectionEvent::Reached(_) => {}
            _ => context.metrics.note_contact(&name, Some(Time::now())),
        }
        if let Err(error) = shared.with(|state| handle_event(&target, event, state)) {
            tracing::warn!("leaving out one of the {name}: {error}");
        }
    };
    match (&context.options.scope.namespaces, target.resource) {
        (NamespaceScope::Namespaces(names), Resource::Namespaces) => {
            let mut names = names - &context.options.scope.rules.ignored_namespaces;
            names.insert(shared.peek(|state| state.home.clone()));
            poll_namespaces(&watch.api, &names, &tell).await;
        }
        _ => watch.follow(&tell).await,
    }
}

/// Shorter than the default debounce, so that a suspension holds an edit that follows it.
const POLL: Duration = Duration::from_secs(3);

/// A Role can grant `get` on its own Namespace, but no watch.
async fn poll_namespaces(api: &Api, names: &BTreeSet<String>, tell: &(dyn Fn(CollectionEvent<'_>) + Sync)) {
    let mut refused = BTreeSet::new();
    loop {
        let mut failure = None;
        for name in names {
            match api.bytes(api.resource("", "namespaces").get_metadata(name, &GetParams::default())).await {
                Ok(json) => tell(CollectionEvent::Changed(&json)),
                Err(error) if error.is(StatusCode::FORBIDDEN) || error.is(StatusCode::NOT_FOUND) => {
                    if refused.insert(name) {
                        tracing::warn!("cannot read the defaults and the suspension of the namespace {name}: {error}");
                    }
                }
                Err(error) => failure = Some(error),
            }
        }
        tell(failure.as_ref().map_or(CollectionEvent::Alive, CollectionEvent::Failed));
        tokio::time::sleep(POLL).await;
    }
}

/// One that is gone has no metadata but its name.
fn observe_namespace(namespace: &Meta, exists: bool, LeaderState { fleet, scope, home, .. }: &mut LeaderState) {
    fleet.observe_namespace(&namespace.name, &namespace.annotations, namespace.name == *home, Time::now());
    if let Some(is_selected) = scope.namespaces.selects(&namespace.labels) {
        fleet.select(&namespace.name, is_selected && exists, Time::now());
    }
}

fn forget_namespace(name: String, state: &mut LeaderState) {
    observe_namespace(&Meta { name, ..Meta::default() }, false, state);
}

/// Most clusters have no Argo Rollouts, and a role may leave those or CronJobs out. Neither is a fault.
///
/// The API server checks the role first, so without the rule it answers 403 whether or not it has the resource.
fn is_absent(target: &WatchTarget, error: &ApiError) -> bool {
    matches!(target.resource, Resource::Object(ObjectKind::Workload(kind)) if !kind.is_always_served())
        && (error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::FORBIDDEN))
}

fn handle_event(target: &WatchTarget, event: CollectionEvent<'_>, state: &mut LeaderState) -> Result<(), ApiError> {
    match event {
        CollectionEvent::Listing => drop(state.watches.listed.insert(target.clone(), BTreeSet::new())),
        CollectionEvent::Listed(json) => {
            let identity = ObjectIdentity::of(json)?;
            let key = if target.resource == Resource::Namespaces { &identity.name } else { &identity.uid };
            state.watches.listed.entry(target.clone()).or_default().insert(Digest::of(key));
            observe(target.resource, json, false, state)?;
        }
        CollectionEvent::ListEnded => {
            let listed = state.watches.listed.remove(target).unwrap_or_default();
            forget_the_rest(target, &listed, state);
        }
        CollectionEvent::Changed(json) => observe(target.resource, json, true, state)?,
        CollectionEvent::Deleted(identity, last) => match target.resource {
            Resource::Object(kind) => state.fleet.forget(kind, &identity.namespace, &identity.name, &identity.uid),
            Resource::Source(kind) => {
                let source = Source::new(kind, &identity.name);
                match last.filter(|_| !state.fleet.pods_pinned_to(&identity.namespace, &source).is_empty()) {
                    Some(last) => state.deleted_copies.push((source.in_namespace(&identity.namespace), last)),
                    None => take_source_change(kind, &identity, None, state),
                }
            }
            Resource::Namespaces => forget_namespace(identity.name, state),
        },
        CollectionEvent::Reached(version) => {
            state.watches.reached.extend(version.parse().map(|it| (target.clone(), it)));
        }
        CollectionEvent::Alive => drop(state.watches.statuses.insert(target.clone(), WatchStatus::Live)),
        CollectionEvent::Failed(error) => {
            let is_refused = error.is(StatusCode::FORBIDDEN) || error.is(StatusCode::NOT_FOUND);
            let before = state
                .watches
                .statuses
                .insert(target.clone(), if is_refused { WatchStatus::Refused } else { WatchStatus::Down });
            if is_refused && target.resource.is_optional() && before != Some(WatchStatus::Refused) {
                forget_the_rest(target, &BTreeSet::new(), state);
            }
        }
    }
    Ok(())
}

fn observe(resource: Resource, json: &[u8], is_watched: bool, state: &mut LeaderState) -> Result<(), ApiError> {
    match resource {
        Resource::Object(ObjectKind::Pod) => state.fleet.observe_pod(decode(json)?, is_watched, Time::now()),
        Resource::Object(ObjectKind::Workload(kind)) => {
            let is_undone = state.fleet.pins() && decode::<TemplateWriters>(json)?.end_with_an_undo();
            state.fleet.observe_workload(kind, Workload { is_undone, ..decode(json)? }, Time::now());
        }
        Resource::Object(ObjectKind::Origin(kind)) => state.fleet.observe_origin(kind, &decode(json)?),
        Resource::Object(ObjectKind::StoreStatus) => state.fleet.observe_store_status(decode(json)?),
        Resource::Object(ObjectKind::Job) => state.fleet.observe_job(decode(json)?),
        Resource::Source(kind) => take_source_change(kind, &ObjectIdentity::of(json)?, Some(json), state),
        Resource::Namespaces => observe_namespace(&decode::<MetadataOnly>(json)?.metadata, true, state),
    }
    Ok(())
}

fn forget_the_rest(target: &WatchTarget, listed: &BTreeSet<Digest>, state: &mut LeaderState) {
    let fleet = &mut state.fleet;
    let is_gone = |key: &str| !listed.contains(&Digest::of(key));
    match target.resource {
        Resource::Object(kind) => {
            fleet.forget_unlisted(kind, |namespace, uid| target.covers(namespace) && is_gone(uid));
        }
        Resource::Source(_) => fleet.source_cache.lose_track(|source| target.concerns(source)),
        Resource::Namespaces => {
            let known = fleet.selected().into_iter().flatten().chain(fleet.defaults.namespaces.keys());
            let is_by_labels = matches!(state.scope.namespaces, NamespaceScope::Selector(..));
            for namespace in known.filter(|namespace| is_gone(namespace)).cloned().collect::<Vec<_>>() {
                forget_namespace(namespace, state);
            }
            if is_by_labels && !state.fleet.selected().into_iter().flatten().any(|it| state.fleet.serves(it)) {
                tracing::warn!("nothing is in scope until a namespace matches --namespace-selector");
            }
        }
    }
}

const RETRY: Duration = Duration::from_secs(2);
const RELEASES_PER_PAGE: u32 = 200;

/// Takes what a watch delivered. `json` is `None` for a deletion.
fn take_source_change(kind: SourceKind, identity: &ObjectIdentity, json: Option<&[u8]>, state: &mut LeaderState) {
    if kind == SourceKind::Secret && identity.name.starts_with(HELM_SECRET) {
        let labels = json.and_then(|json| decode::<SourceObject<'_>>(json).ok()?.labels(|name| name == "status").ok());
        let status = labels.as_ref().and_then(|labels| labels.get("status")).map_or("", String::as_str);
        state.fleet.observe_helm_release(&identity.namespace, &identity.name, status, Time::now());
    }
    let source = Source::new(kind, &identity.name).in_namespace(&identity.namespace);
    if state.fleet.source_cache.is_wanted(&source) && state.fleet.serves(&identity.namespace) {
        take_version(&source, &identity.resource_version, json, true, state);
    }
}

/// If that fails, the change waits until `reroll/release-timeout`, as it does where Secrets cannot be read.
pub async fn list_helm_releases(api: Api, shared: SharedState) {
    let params = ListParams::default().labels("owner=helm").limit(RELEASES_PER_PAGE);
    let list = Pager::new(&api, api.resource("", "secrets"), params).only_metadata();
    let secrets = list.collect(|it: ReleaseSecret| Some(it)).await.unwrap_or_else(|error| {
        tracing::warn!("cannot list the Helm releases in {}: {}", api.namespace, error.explained(false));
        Vec::new()
    });
    shared.with(|state| state.fleet.catch_up_on_helm(&api.namespace, &secrets, Time::now()));
}

/// Asks for a source that is new to the controller, or of which it has lost track.
pub async fn read_source(source: Source, context: &Context, shared: &SharedState) {
    let (namespace, resource) =
        (source.namespace.as_deref().unwrap_or_default(), source.kind.resource().unwrap_or_default());
    let refuse = |cause: &str| shared.with(|state| state.fleet.refuse_source(&source, cause));
    let forbidden = format!("the controller may not list and watch {resource} in its namespace");
    let answer = match shared
        .peek(|state| if state.fleet.serves(namespace) { state.watches.follow(&source) } else { Some(false) })
    {
        Some(false) if source.kind == SourceKind::Secret && !context.options.scope.reads(source.kind) => {
            return refuse("the controller runs with --no-secrets. Name it in reroll/ignore, or use the sidecar");
        }
        Some(false) if !context.options.scope.reads(source.kind) => {
            return refuse("the controller runs with --resources-to-ignore=configMaps. Use the sidecar");
        }
        Some(false) => return refuse(&forbidden),
        Some(true) => {
            let keep = |as_of: &str, json: Option<&[u8]>| {
                shared.with(|state| take_version(&source, as_of, json, false, state))
            };
            collection::read_one(&context.acting.within(namespace), resource, &source.name, keep).await
        }
        None => Ok(false),
    };
    match answer {
        Ok(true) => return,
        Ok(false) => {}
        Err(error) if error.is(StatusCode::FORBIDDEN) => return refuse(&forbidden),
        Err(error @ (ApiError::TooLong | ApiError::Decode(_) | ApiError::Request)) => {
            return refuse(&error.to_string());
        }
        Err(error) => tracing::warn!("cannot read {source}: {error}"),
    }
    tokio::time::sleep(RETRY).await;
    shared.with(|state| state.fleet.source_cache.read_again(source.clone()));
}

/// Returns whether that version was taken.
fn take_version(source: &Source, as_of: &str, json: Option<&[u8]>, is_watched: bool, state: &mut LeaderState) -> bool {
    try_to_take_version(source, as_of, json, is_watched, state).unwrap_or_else(|error| {
        state.fleet.refuse_source(source, &error.to_string());
        true
    })
}

fn try_to_take_version(
    source: &Source,
    as_of: &str,
    json: Option<&[u8]>,
    is_watched: bool,
    state: &mut LeaderState,
) -> Result<bool, ApiError> {
    let object: Option<SourceObject<'_>> = json.map(decode).transpose()?;
    let is_out_of_scope =
        object.as_ref().map_or(Ok(false), |object| lacks_labels(object, &state.scope.source_selector))?;
    let digest = |wanted: &WantedObject| {
        let digesting = Digesting { wanted: wanted.clone(), find_references: references::for_following };
        let mut live = digesting.digest(object.as_ref()?, source.kind).ok()?;
        live.marks.is_out_of_scope = is_out_of_scope;
        Some(live)
    };
    let content = match &object {
        Some(object) => {
            Some(SourceContent { audience: object.audience()?, keys: object.size()?.keys, digest: &digest })
        }
        None => None,
    };
    let arrived = Arrived { as_of: as_of.parse().map_err(|_| ApiError::Decode(0))?, is_watched, content };
    let is_news = state.fleet.observe_source(source, &arrived, Time::now());
    let unchecked = state.fleet.source_cache.unchecked(source).filter(|_| is_news);
    if let Some(((stock, version), object)) = unchecked.zip(object.as_ref())
        && let Some(config) = lint::ArgoCdSource::of(stock)
    {
        let since = state.unchecked.get(source).map_or(Time::now(), |earlier| earlier.since);
        let check = PendingCheck { version: version.to_owned(), input: gate::lint_input(config, object)?, since };
        state.unchecked.insert(source.clone(), check);
    }
    Ok(is_news)
}

/// The API server could apply the selector, but it would report a source that loses its label as deleted.
pub fn lacks_labels(object: &SourceObject<'_>, selector: &Selector) -> Result<bool, ApiError> {
    Ok(!selector.selects_all() && !selector.matches(&object.labels(|_| true)?))
}

pub async fn check_source(source: Source, PendingCheck { version, input, .. }: PendingCheck, shared: &SharedState) {
    let findings = gate::check(input).await;
    shared.with(|state| state.fleet.note_check(&source, &version, &findings));
}
