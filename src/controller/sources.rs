//! Reads the sources that workloads watch, and digests each of their versions. No value outlasts that, or its check.

use std::{collections::BTreeSet, time::Duration};

use http::StatusCode;
use kube::core::{Selector, SelectorExt, params::ListParams};

use super::{
    Context,
    state::{LeaderState, PendingCheck, SharedState},
};
use crate::{
    argocd::{lint, references},
    decide::{
        fleet::{
            HELM_SECRET, ReleaseSecret,
            source_cache::{Arrived, SourceContent},
        },
        input::WantedObject,
    },
    k8s::{
        client::Api,
        collection::{self, Pager},
        error::{ApiError, decode},
        response::{ObjectIdentity, Priority},
        source::Digesting,
        source_object::SourceObject,
    },
    model::{
        clock::{MAX_SKEW, Time},
        source::{Source, SourceKind},
    },
    runtime::gate,
};

const RETRY: Duration = Duration::from_secs(2);
/// Long enough for a takeover and a survey, after which a source that a workload has begun to watch is read.
const REMOVALS_KEPT: Duration = Duration::from_mins(5);
const RELEASES_PER_PAGE: u32 = 200;
/// From this many sources in one namespace on, a list is tried before a request for each.
const WORTH_A_LIST: usize = 8;
const SOURCES_PER_PAGE: u32 = 128;
/// For each source that it looks for, a list may pass this many bytes of others. A request costs about as much.
const BYTES_PER_REQUEST: usize = 16 << 10;

/// Takes what a watch delivered. `json` is `None` for a deletion.
pub fn take_source_change(kind: SourceKind, identity: &ObjectIdentity, json: Option<&[u8]>, state: &mut LeaderState) {
    state.fleet.note_an_edit_in(&identity.namespace, Time::now());
    if kind == SourceKind::Secret && identity.name.starts_with(HELM_SECRET) {
        let labels = json.and_then(|json| decode::<SourceObject<'_>>(json).ok()?.labels(|name| name == "status").ok());
        let status = labels.as_ref().and_then(|labels| labels.get("status")).map_or("", String::as_str);
        state.fleet.observe_helm_release(&identity.namespace, &identity.name, status, Time::now());
    }
    let source = Source::new(kind, &identity.name).in_namespace(&identity.namespace);
    if !state.fleet.serves(&identity.namespace) {
        return;
    }
    if state.fleet.source_cache.is_wanted(&source) {
        take_version(&source, &identity.resource_version, json, true, state);
    } else if let Some(object) = json.and_then(|json| decode::<SourceObject<'_>>(json).ok()) {
        let now = Time::now();
        if object.last_dated_write().is_some_and(|written| written.max(state.watches.recovered) + MAX_SKEW < now) {
            state.removals.retain(|_, time| now < *time + REMOVALS_KEPT);
            state.removals.insert(source, now.whole_second());
        }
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

/// Asks for sources that are new to the controller, or of which it has lost track. They have one namespace and kind.
pub async fn read(sources: Vec<Source>, context: &Context, shared: &SharedState) {
    let mut unread = BTreeSet::from_iter(sources);
    let Some(first) = unread.first().cloned() else { return };
    let (namespace, resource) =
        (first.namespace.as_deref().unwrap_or_default(), first.kind.resource().unwrap_or_default());
    let refuse = |source: &Source, cause: &str| shared.with(|state| state.fleet.refuse_source(source, cause));
    let forbidden = format!("the controller may not list and watch {resource} in its namespace");
    let is_followed =
        || shared.peek(|state| if state.fleet.serves(namespace) { state.watches.follow(&first) } else { Some(false) });
    let api = context.acting.within(namespace);
    if unread.len() >= WORTH_A_LIST && is_followed() == Some(true) {
        // If it fails, the request for the next source says why.
        let _ = read_in_a_list(&mut unread, first.kind, &api, shared).await;
    }
    let mut later = Vec::new();
    while let Some(source) = unread.pop_first() {
        match is_followed() {
            Some(true) => {}
            None => {
                later.push(source);
                continue;
            }
            Some(false) => {
                let cause = match source.kind {
                    kind if context.options.scope.reads(kind) => &forbidden,
                    SourceKind::Secret => {
                        "the controller runs with --no-secrets. Name it in reroll/ignore, or use the sidecar"
                    }
                    _ => "the controller runs with --resources-to-ignore=configMaps. Use the sidecar",
                };
                refuse(&source, cause);
                continue;
            }
        }
        let take = answer_taker(shared);
        let keep = |as_of: &str, json: Option<&[u8]>| take(&source, as_of, json);
        match collection::read_one(&api, resource, &source.name, keep).await {
            Ok(true) => {}
            Ok(false) => later.push(source),
            Err(error) if error.is(StatusCode::FORBIDDEN) => refuse(&source, &forbidden),
            Err(error @ (ApiError::TooLong | ApiError::Decode(_) | ApiError::Request)) => {
                refuse(&source, &error.to_string());
            }
            Err(error) => {
                tracing::warn!("cannot read {source}: {error}");
                // It gets a later turn than the others, which it must not hold up.
                read_again(std::mem::take(&mut unread), shared);
                later.push(source);
            }
        }
    }
    if !later.is_empty() {
        tokio::time::sleep(RETRY).await;
        read_again(later, shared);
    }
}

fn read_again(sources: impl IntoIterator<Item = Source>, shared: &SharedState) {
    shared.with(|state| sources.into_iter().for_each(|source| state.fleet.source_cache.read_again(source)));
}

/// Takes those that it finds out of `unread`. It gives up among too many others, such as Helm's large Secrets.
async fn read_in_a_list(
    unread: &mut BTreeSet<Source>,
    kind: SourceKind,
    api: &Api,
    shared: &SharedState,
) -> Result<(), ApiError> {
    let collection = api.resource("", kind.resource().unwrap_or_default());
    let page_size = u32::try_from(unread.len() * 2).unwrap_or(u32::MAX).min(SOURCES_PER_PAGE);
    let mut list = Pager::new(api, collection, ListParams::default().limit(page_size)).with_priority(Priority::Normal);
    let (take, mut room_for_others) = (answer_taker(shared), unread.len() * BYTES_PER_REQUEST);
    while room_for_others > 0
        && !unread.is_empty()
        && let Some(page) = list.next().await?
    {
        for json in page.objects() {
            let source = Source::new(kind, ObjectIdentity::of(json)?.name).in_namespace(&api.namespace);
            if !unread.contains(&source) {
                room_for_others = room_for_others.saturating_sub(json.len());
            } else if take(&source, &list.version, Some(json)) {
                unread.remove(&source);
            }
        }
    }
    Ok(())
}

/// Call it before the request. Its result is like [`take_version`].
fn answer_taker(shared: &SharedState) -> impl Fn(&Source, &str, Option<&[u8]>) -> bool {
    let losses = shared.peek(|state| state.fleet.source_cache.losses);
    move |source, as_of, json| {
        shared
            .with(|state| state.fleet.source_cache.losses == losses && take_version(source, as_of, json, false, state))
    }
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
    let removed = state.removals.get(source).copied().filter(|_| !state.fleet.source_cache.has_a_history(source));
    let digest = |wanted: &WantedObject| {
        let digesting = Digesting { wanted: wanted.clone(), find_references: references::for_following };
        let mut live = digesting.digest(object.as_ref()?, source.kind).ok()?;
        live.marks.is_out_of_scope = is_out_of_scope;
        live.sighting.edited = live.sighting.edited.max(removed);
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
