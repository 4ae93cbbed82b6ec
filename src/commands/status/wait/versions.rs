//! The live resourceVersion of each source, to compare with the one that a sidecar has judged.
//!
//! Only metadata is asked for. Its annotations can hold a copy of a Secret's values, so they are not decoded.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use kube::core::params::{GetParams, ListParams};
use serde::Deserialize;

use crate::{
    commands::{
        cluster::{Name, collection},
        status::{
            concurrent::in_batches,
            facts::WorkloadFacts,
            gap::{Gap, Reading},
        },
    },
    k8s::{client::Api, collection::Pager},
    model::{
        clock::Time,
        source::{Source, SourceKind},
    },
};

const WORKLOADS_AT_ONCE: usize = 8;
const PAGE_SIZE: u32 = 25;

/// `None` for a source that does not exist.
pub type LiveSources = BTreeMap<Source, Option<LiveSource>>;

#[derive(Clone, Debug)]
pub struct LiveSource {
    pub version: String,
    /// The last write that the API server has dated. It does not date one that only removes keys.
    pub edited: Option<Time>,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    creation_timestamp: Option<Time>,
    managed_fields: Vec<Write>,
}

#[derive(Deserialize)]
struct Write {
    time: Option<Time>,
}

impl From<Metadata> for LiveSource {
    fn from(metadata: Metadata) -> Self {
        let writes = metadata.managed_fields.iter().filter_map(|write| write.time);
        Self { edited: writes.chain(metadata.creation_timestamp).max(), version: metadata.resource_version }
    }
}

/// For each workload, all that it watches: by its annotations, by its name patterns, and by its sidecars' own account.
pub async fn read_all(api: &Api, workloads: &[WorkloadFacts]) -> Vec<Reading<LiveSources>> {
    let read_for = |facts: &WorkloadFacts| {
        let (api, namespace) = (api.clone(), facts.workload.checked_namespace());
        let policy = facts.workload.policy().policy;
        let mut named: BTreeSet<Source> = policy.sources.into_keys().collect();
        named.extend(facts.answers().flat_map(|(_, status)| status.sources()));
        async move {
            let (namespace, mut live) = (namespace?, LiveSources::new());
            for kind in policy.patterns.iter().map(|pattern| pattern.kind).collect::<BTreeSet<_>>() {
                let mut all = list(&api, &namespace, kind).await?;
                all.retain(|source, _| policy.patterns.iter().any(|pattern| pattern.matches(source)));
                live.extend(all);
            }
            for source in named.into_iter().filter(|source| !source.is_path()) {
                if !live.contains_key(&source) {
                    live.insert(source.clone(), get(&api, &namespace, &source).await?);
                }
            }
            Ok(live)
        }
    };
    in_batches(WORKLOADS_AT_ONCE, workloads.iter().map(read_for).collect()).await
}

async fn get(api: &Api, namespace: &Name, source: &Source) -> Reading<Option<LiveSource>> {
    // A pod spec can hold any text as the name of a source.
    let (Some(resource), Ok(name)) = (source.kind.resource(), source.name.parse::<Name>()) else { return Ok(None) };
    let elsewhere = source.namespace.as_ref().and_then(|namespace| namespace.parse::<Name>().ok());
    let request = collection("/api/v1", elsewhere.as_ref().or(Some(namespace)), resource)
        .get_metadata(&name.to_string(), &GetParams::default());
    match api.call::<Object, _>(request).await {
        Ok(object) => Ok(Some(object.metadata.into())),
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
        Err(error) => Err(Gap::of(&error, &format!("get {source}"))),
    }
}

async fn list(api: &Api, namespace: &Name, kind: SourceKind) -> Reading<LiveSources> {
    let resource = kind.resource().unwrap_or_default();
    let pages =
        Pager::new(api, collection("/api/v1", Some(namespace), resource), ListParams::default().limit(PAGE_SIZE));
    let keep = |Object { metadata }| Some((Source::new(kind, metadata.name.clone()), Some(metadata.into())));
    let all = pages.only_metadata().collect(keep).await;
    all.map(LiveSources::from_iter).map_err(|error| Gap::of(&error, &format!("list {resource}")))
}
