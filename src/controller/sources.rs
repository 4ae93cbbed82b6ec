//! Reads the sources that workloads watch, and digests each of their versions. No value outlasts that, or its check.

use std::time::Duration;

use http::StatusCode;

use super::{
    context::Context,
    state::{Check, Shared, State},
};
use crate::{
    argocd::{lint, references},
    decide::{
        fleet::library::{Arrived, Content},
        input::WantedObject,
    },
    k8s::{
        collection,
        error::{ApiError, decode},
        response::ObjectIdentity,
        source::Digesting,
        source_object::SourceObject,
    },
    model::{
        clock::Time,
        source::{Source, SourceKind},
    },
    runtime::gate,
};

const RETRY: Duration = Duration::from_secs(2);

/// Takes what a watch delivered. `json` is `None` for a deletion.
pub fn take_change(kind: SourceKind, identity: &ObjectIdentity, json: Option<&[u8]>, state: &mut State) {
    let source = Source::new(kind, &identity.name).in_namespace(&identity.namespace);
    if state.fleet.library.is_wanted(&source) && state.fleet.serves(&identity.namespace) {
        take(&source, &identity.resource_version, json, true, state);
    }
}

/// Asks for a source that is new to the controller, or of which it has lost track.
pub async fn read(source: Source, context: &Context, shared: &Shared) {
    let (namespace, resource) =
        (source.namespace.as_deref().unwrap_or_default(), source.kind.resource().unwrap_or_default());
    let refuse = |cause: &str| shared.with(|state| state.fleet.refuse_source(&source, cause));
    let forbidden = format!("the controller may not list and watch {resource} in its namespace");
    let answer = match shared
        .peek(|state| if state.fleet.serves(namespace) { state.feeds.follow(&source) } else { Some(false) })
    {
        Some(false) if source.kind == SourceKind::Secret && !context.options.reads_secrets => {
            return refuse("the controller runs with --no-secrets. Name it in reroll/ignore, or use the sidecar");
        }
        Some(false) => return refuse(&forbidden),
        Some(true) => {
            let keep = |as_of: &str, json: Option<&[u8]>| shared.with(|state| take(&source, as_of, json, false, state));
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
    shared.with(|state| state.fleet.library.read_again(source.clone()));
}

/// Returns whether that version was taken.
fn take(source: &Source, as_of: &str, json: Option<&[u8]>, is_watched: bool, state: &mut State) -> bool {
    try_to_take(source, as_of, json, is_watched, state).unwrap_or_else(|error| {
        state.fleet.refuse_source(source, &error.to_string());
        true
    })
}

fn try_to_take(
    source: &Source,
    as_of: &str,
    json: Option<&[u8]>,
    is_watched: bool,
    state: &mut State,
) -> Result<bool, ApiError> {
    let object: Option<SourceObject<'_>> = json.map(decode).transpose()?;
    let digest = |wanted: &WantedObject| {
        let digesting = Digesting { wanted: wanted.clone(), find_references: references::for_following };
        digesting.digest(object.as_ref()?, source.kind).ok()
    };
    let content = match &object {
        Some(object) => Some(Content { audience: object.audience()?, keys: object.size()?.keys, digest: &digest }),
        None => None,
    };
    let arrived = Arrived { as_of: as_of.parse().map_err(|_| ApiError::Decode(0))?, is_watched, content };
    let is_news = state.fleet.observe_source(source, &arrived, Time::now());
    let unchecked = state.fleet.library.unchecked(source).filter(|_| is_news);
    if let Some(((stock, version), object)) = unchecked.zip(object.as_ref())
        && let Some(config) = lint::Config::of(stock)
    {
        let since = state.unchecked.get(source).map_or(Time::now(), |earlier| earlier.since);
        let check = Check { version: version.to_owned(), input: gate::lint_input(config, object)?, since };
        state.unchecked.insert(source.clone(), check);
    }
    Ok(is_news)
}

pub async fn check(source: Source, Check { version, input, .. }: Check, shared: &Shared) {
    let findings = gate::check(input).await;
    shared.with(|state| state.fleet.note_check(&source, &version, &findings));
}
