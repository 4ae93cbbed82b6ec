//! The watches of the controller's scope, and what each does with the objects that pass.

use std::collections::BTreeSet;

use http::StatusCode;

use super::{
    context::Context,
    options::Scope,
    sources,
    state::{Shared, State},
    topics::{Resource, Status, Topic},
};
use crate::{
    decide::fleet::ObjectKind,
    k8s::{
        collection::{CollectionEvent, CollectionWatch},
        error::{ApiError, decode},
        response::ObjectIdentity,
    },
    model::{clock::Time, digest::Digest},
};

/// A pod that has ended holds no config.
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Never returns.
pub async fn follow(topic: Topic, context: &Context, shared: &Shared) {
    let (group, resource) = topic.resource.group_and_name();
    let labels = match (&context.options.scope, topic.resource) {
        (Scope::Selector(labels), Resource::Namespaces) => Some(labels.clone()),
        _ => None,
    };
    let fields = (topic.resource == Resource::Object(ObjectKind::Pod)).then_some(NOT_ENDED);
    // Of all the sources, only those that a workload watches are read.
    let lists_objects = !matches!(topic.resource, Resource::Source(_));
    let feed = CollectionWatch {
        api: context.watching.within(&topic.namespace),
        group,
        resource,
        labels,
        fields,
        lists_objects,
    };
    let name = topic.to_string();
    context.metrics.note_contact(&name, Some(Time::EPOCH));
    let tell = |news: CollectionEvent<'_>| {
        match &news {
            CollectionEvent::Failed(error) if is_absent(&topic, error) => context.metrics.note_contact(&name, None),
            CollectionEvent::Failed(error) => {
                tracing::warn!("cannot watch {name}: {}", error.explained(resource != "secrets"));
            }
            CollectionEvent::Listing | CollectionEvent::Listed(_) => {}
            _ => context.metrics.note_contact(&name, Some(Time::now())),
        }
        if let Err(error) = shared.with(|state| take(&topic, news, state)) {
            tracing::warn!("leaving out one of the {name}: {error}");
        }
    };
    feed.follow(&tell).await;
}

/// Most clusters have no Argo Rollouts, and that is no fault.
fn is_absent(topic: &Topic, error: &ApiError) -> bool {
    topic.resource.is_optional() && error.is(StatusCode::NOT_FOUND)
}

fn take(topic: &Topic, news: CollectionEvent<'_>, state: &mut State) -> Result<(), ApiError> {
    match news {
        CollectionEvent::Listing => drop(state.feeds.listed.insert(topic.clone(), BTreeSet::new())),
        CollectionEvent::Listed(json) => {
            let identity = ObjectIdentity::of(json)?;
            let key = if topic.resource == Resource::Namespaces { &identity.name } else { &identity.uid };
            state.feeds.listed.entry(topic.clone()).or_default().insert(Digest::of(key));
            observe(topic.resource, json, false, state)?;
        }
        CollectionEvent::ListEnded => {
            let listed = state.feeds.listed.remove(topic).unwrap_or_default();
            forget_the_rest(topic, &listed, state);
        }
        CollectionEvent::Changed(json) => observe(topic.resource, json, true, state)?,
        CollectionEvent::Deleted(identity) => match topic.resource {
            Resource::Object(kind) => state.fleet.forget(kind, &identity.namespace, &identity.name, &identity.uid),
            Resource::Source(kind) => sources::take_change(kind, &identity, None, state),
            Resource::Namespaces => state.fleet.select(&identity.name, false, Time::now()),
        },
        CollectionEvent::Alive => drop(state.feeds.statuses.insert(topic.clone(), Status::Live)),
        CollectionEvent::Failed(error) => {
            let is_refused = error.is(StatusCode::FORBIDDEN) || error.is(StatusCode::NOT_FOUND);
            let before =
                state.feeds.statuses.insert(topic.clone(), if is_refused { Status::Refused } else { Status::Down });
            if is_refused && topic.resource.is_optional() && before != Some(Status::Refused) {
                forget_the_rest(topic, &BTreeSet::new(), state);
            }
        }
    }
    Ok(())
}

fn observe(resource: Resource, json: &[u8], is_watched: bool, state: &mut State) -> Result<(), ApiError> {
    match resource {
        Resource::Object(ObjectKind::Pod) => state.fleet.observe_pod(decode(json)?, is_watched, Time::now()),
        Resource::Object(ObjectKind::Workload(kind)) => state.fleet.observe_workload(kind, decode(json)?, Time::now()),
        Resource::Object(kind) => state.fleet.observe_origin(kind, &decode(json)?),
        Resource::Source(kind) => sources::take_change(kind, &ObjectIdentity::of(json)?, Some(json), state),
        Resource::Namespaces => state.fleet.select(&ObjectIdentity::of(json)?.name, true, Time::now()),
    }
    Ok(())
}

fn forget_the_rest(topic: &Topic, listed: &BTreeSet<Digest>, State { fleet, .. }: &mut State) {
    let is_gone = |key: &str| !listed.contains(&Digest::of(key));
    match topic.resource {
        Resource::Object(kind) => fleet.forget_unlisted(kind, |namespace, uid| topic.covers(namespace) && is_gone(uid)),
        Resource::Source(_) => fleet.library.lose_track(|source| topic.concerns(source)),
        Resource::Namespaces => {
            for namespace in fleet.selected().cloned().into_iter().flatten().filter(|namespace| is_gone(namespace)) {
                fleet.select(&namespace, false, Time::now());
            }
        }
    }
}
