//! The watches of the controller's scope, and what each does with the objects that pass.
//!
//! Every replica runs them, so that a standby knows the cluster when it takes over.

use std::{collections::BTreeSet, mem::replace, sync::Arc, time::Duration};

use http::StatusCode;
use kube::core::params::GetParams;
use tokio::{sync::watch::Receiver, task::JoinSet};

use super::{
    Context,
    scope::NamespaceScope,
    sources::take_source_change,
    state::{LeaderState, Resource, ScopeWatches, SharedState, WatchStatus, WatchTarget},
    store::RecordStore,
};
use crate::{
    argocd::profile::PROFILES,
    decide::fleet::{Fleet, FleetSettings, ObjectKind},
    k8s::{
        client::Api,
        collection_watch::{CollectionEvent, CollectionWatch},
        error::{ApiError, decode},
        response::ObjectIdentity,
    },
    model::{
        clock::Time,
        digest::Digest,
        meta::{Meta, MetadataOnly},
        source::Source,
    },
    workload::{JOB_LABEL, TemplateWriters, Workload},
};

/// A pod that has ended holds no config.
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// A replica that follows the cluster, and does not lead.
pub struct Standby {
    pub shared: SharedState,
    pub watches: JoinSet<()>,
}

impl Standby {
    pub fn start(context: &Arc<Context>, store: &RecordStore) -> Self {
        let options = &context.options;
        let settings = FleetSettings {
            salt: store.salt().to_owned(),
            profiles: &PROFILES,
            scope: options.scope.rules.clone(),
            progress_deadline: options.progress_deadline,
            max_rollouts: options.max_rollouts,
            installed: *context.installed.get_or_init(|| store.installed()),
        };
        let targets = WatchTarget::all(&options.scope);
        let mut fleet = Fleet::standby(settings, options.scope.namespaces_at_first());
        fleet.defaults.cluster.clone_from(&options.scope.defaults);
        let home = store.namespace().to_owned();
        let shared = SharedState::new(fleet, ScopeWatches::new(&targets), options.scope.clone(), home);
        let mut watches = JoinSet::new();
        for target in targets {
            let (context, shared) = (Arc::clone(context), shared.clone());
            watches.spawn(async move { follow(target, &context, &shared).await });
        }
        Self { shared, watches }
    }
}

/// Never returns.
async fn follow(target: WatchTarget, context: &Context, shared: &SharedState) {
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
                let is_news = shared.peek(|state| state.watches.states.get(&target).map(|it| it.status))
                    != Some(WatchStatus::Refused);
                if is_news && error.is(StatusCode::FORBIDDEN) {
                    tracing::info!("not serving {name}, since the controller's role does not allow them");
                }
            }
            CollectionEvent::Failed(error) => {
                tracing::warn!("cannot watch {name}: {}", error.explained(resource != "secrets"));
            }
            CollectionEvent::Listing
            | CollectionEvent::Listed(_)
            | CollectionEvent::Passed(_)
            | CollectionEvent::Reached(_) => {}
            _ => context.metrics.note_contact(&name, Some(Time::now())),
        }
        let is_a_sign_of_life = matches!(event, CollectionEvent::Alive | CollectionEvent::Failed(_));
        if let Err(error) = shared.with(|state| handle_event(&target, event, state)) {
            tracing::warn!("leaving out one of the {name}: {error}");
        }
        if is_a_sign_of_life && shared.peek(|state| state.watches.have_started()) {
            context.replica.note_a_warm_cache();
        }
    };
    let renewals = shared.peek(|state| state.watches.renewals.subscribe());
    match (&context.options.scope.namespaces, target.resource) {
        (NamespaceScope::Namespaces(names), Resource::Namespaces) => {
            let mut names = names - &context.options.scope.rules.ignored_namespaces;
            names.insert(shared.peek(|state| state.home.clone()));
            poll_namespaces(&watch.api, &names, &tell, renewals).await;
        }
        _ => watch.follow(&tell, renewals).await,
    }
}

/// Shorter than the default debounce, so that a suspension holds an edit that follows it.
const POLL: Duration = Duration::from_secs(3);

/// A Role can grant `get` on its own Namespace, but no watch.
async fn poll_namespaces(
    api: &Api,
    names: &BTreeSet<String>,
    tell: &(dyn Fn(CollectionEvent<'_>) + Sync),
    mut renewals: Receiver<()>,
) {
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
        let _ = tokio::time::timeout(POLL, renewals.changed()).await;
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
    let Some(watch) = state.watches.states.get_mut(target) else { return Ok(()) };
    if matches!(event, CollectionEvent::Alive | CollectionEvent::Failed(_)) {
        watch.passed.clear();
    }
    match event {
        CollectionEvent::Listing => {
            let is_first =
                !replace(&mut watch.has_begun_a_list, true) && matches!(target.resource, Resource::Object(_));
            watch.listed = (!is_first).then(BTreeSet::new);
        }
        CollectionEvent::Listed(json) | CollectionEvent::Changed(json) => {
            if let Some(listed) = &mut watch.listed {
                let ObjectIdentity { name, uid, .. } = ObjectIdentity::of(json)?;
                listed.insert(Digest::of(if target.resource == Resource::Namespaces { name } else { uid }));
            }
            observe(target.resource, json, matches!(event, CollectionEvent::Changed(_)), state)?;
        }
        // After a later list, the cache has deleted objects until the end.
        CollectionEvent::Passed(key) if watch.listed.is_none() => key.clone_into(&mut watch.passed),
        CollectionEvent::Passed(_) => {}
        CollectionEvent::ListEnded => {
            if let Some(listed) = watch.listed.take() {
                forget_the_rest(target, &listed, state);
            }
        }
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
        CollectionEvent::Reached(version) => watch.reached = version.parse().ok().or(watch.reached),
        CollectionEvent::Alive => {
            if replace(&mut watch.status, WatchStatus::Live) == WatchStatus::Down {
                state.watches.recovered = Time::now();
            }
        }
        // A first list goes on after these.
        CollectionEvent::Failed(error)
            if (error.is_passing() || error.is(StatusCode::GONE)) && watch.status == WatchStatus::Starting => {}
        CollectionEvent::Failed(error) => {
            let is_refused = error.is(StatusCode::FORBIDDEN) || error.is(StatusCode::NOT_FOUND);
            let before = replace(&mut watch.status, if is_refused { WatchStatus::Refused } else { WatchStatus::Down });
            if is_refused && target.resource.is_optional() && before != WatchStatus::Refused {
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
        Resource::Source(_) => fleet.lose_track(|source| target.concerns(source)),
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
