//! Reads and writes the copies that pin config, for the webhook and for the leader.

use http::StatusCode;
use kube::core::params::{GetParams, ListParams, PostParams};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    decide::{
        admission::{EarlierCopy, sealed},
        fleet::{CopyTarget, CopyWrite},
        input::{Access, ObservedSource},
        output::Failure,
    },
    k8s::{
        client::Api,
        collection::Pager,
        error::{ApiError, classify, decode},
        patch,
        source_object::SourceObject,
    },
    model::{
        clock::Time,
        meta::{Meta, MetadataOnly, Owner},
        pin::{self, COPY_LABEL, CopyNote, NOTE, Sealer},
        source::{Source, SourceKind},
    },
    policy::keys::Keys,
    workload::{Origin, OriginName},
};

const COPIES_PER_PAGE: u32 = 100;
/// If these all go and a further pod still needs the copy, it is restored once more.
const MOST_PODS_AS_OWNERS: usize = 32;

/// A source or a copy, as the API server gave it. By default it is one that does not exist.
#[derive(Default)]
pub struct FetchedSource {
    json: bytes::Bytes,
    pub observed: ObservedSource,
}

/// The values of a ConfigMap or Secret.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Values {
    #[serde(skip_serializing_if = "Map::is_empty")]
    data: Map<String, Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    binary_data: Map<String, Value>,
}

impl Values {
    /// Makes the key what it is in the `source`, where it may be absent.
    fn take(&mut self, key: &str, source: &mut Self) {
        for (ours, theirs) in [(&mut self.data, &mut source.data), (&mut self.binary_data, &mut source.binary_data)] {
            ours.remove(key);
            ours.extend(theirs.remove_entry(key));
        }
    }
}

impl FetchedSource {
    /// `validated` picks the keys whose syntax is checked.
    fn of(json: bytes::Bytes, kind: SourceKind, validated: &Keys) -> Result<Self, ApiError> {
        let observed = decode::<SourceObject<'_>>(&json)?.digest(kind, &Keys::default(), validated)?;
        Ok(Self { json, observed })
    }

    pub fn object(&self) -> Result<SourceObject<'_>, ApiError> {
        if self.json.is_empty() { Ok(SourceObject::default()) } else { decode(&self.json) }
    }

    pub fn values(&self) -> Result<Values, ApiError> {
        if self.json.is_empty() { Ok(Values::default()) } else { decode(&self.json) }
    }

    fn metadata(&self) -> Result<Meta, ApiError> {
        decode(&self.json).map(|object: MetadataOnly| object.metadata)
    }
}

/// Where the content of a copy goes.
#[derive(Clone, Copy)]
pub enum Placement<'a> {
    /// Into a new object that this revision owns.
    New(&'a OriginName, &'a Origin),
    Over(&'a FetchedSource),
}

/// The copies in the namespace of `api`.
#[derive(Clone, Copy)]
pub struct Copies<'a> {
    pub api: &'a Api,
    /// The controller's key.
    pub key: &'a str,
}

impl<'a> Copies<'a> {
    pub fn sealer(self) -> Sealer<'a> {
        Sealer { key: self.key, namespace: &self.api.namespace }
    }

    fn requests(self, source: &Source) -> kube::core::Request {
        self.api.resource("", source.kind.resource().unwrap_or_default())
    }

    pub async fn get(self, source: &Source, validated: &Keys) -> Result<FetchedSource, ApiError> {
        match self.api.bytes(self.requests(source).get(&source.name, &GetParams::default())).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(FetchedSource::default()),
            json => FetchedSource::of(json?, source.kind, validated),
        }
    }

    pub async fn get_origin(self, OriginName { kind, name }: &OriginName) -> Result<Origin, ApiError> {
        self.api.call(self.api.resource("apps", kind.resource()).get(name, &GetParams::default())).await
    }

    /// The copies that the workload's revisions have of the source.
    pub async fn list(self, source: &Source, workload_uid: &str) -> Result<Vec<EarlierCopy>, ApiError> {
        let params = ListParams::default().labels(&format!("{COPY_LABEL}={workload_uid}")).limit(COPIES_PER_PAGE);
        let keep = |MetadataOnly { metadata }| {
            let (note, created) = (CopyNote::of(&metadata.annotations)?, metadata.creation_timestamp?);
            let copy = Source::new(source.kind, metadata.name);
            (pin::original_of(&copy)? == *source).then_some(EarlierCopy { copy, note, created })
        };
        Pager::new(self.api, self.requests(source), params).only_metadata().collect(keep).await
    }

    /// It gets none of its source's labels and annotations, or Argo CD, Flux and Helm would take it for theirs.
    pub async fn store(
        self,
        copy: &Source,
        values: &Values,
        note: CopyNote,
        to: Placement<'_>,
    ) -> Result<(), ApiError> {
        let metadata = match to {
            Placement::Over(existing) => existing.metadata()?,
            Placement::New(name, Origin { metadata, .. }) => {
                let workload = metadata.controller().map(|owner| (COPY_LABEL.to_owned(), owner.uid.clone()));
                let (api_version, kind) = ("apps/v1".into(), name.kind.kind().into());
                let owner = Owner { api_version, kind, ..Owner::pod(&metadata.name, &metadata.uid) };
                Meta { labels: workload.into_iter().collect(), owner_references: vec![owner], ..Meta::default() }
            }
        };
        self.send(copy, values, note, metadata).await
    }

    /// With a resource version in `metadata`, it replaces that version.
    async fn send(self, copy: &Source, values: &Values, note: CopyNote, metadata: Meta) -> Result<(), ApiError> {
        let Meta { labels, mut annotations, owner_references, resource_version, .. } = metadata;
        let mut object = json!(values);
        let content = FetchedSource::of(object.to_string().into(), copy.kind, &Keys::default())?.observed.sighting.keys;
        let note = self.sealer().seal(copy, note, &content.unwrap_or_default());
        annotations.insert(NOTE.to_owned(), json!(note).to_string());
        object["metadata"] = json!({
            "name": copy.name,
            "resourceVersion": resource_version,
            "labels": labels,
            "annotations": annotations,
            "ownerReferences": owner_references,
        });
        let params = PostParams { field_manager: patch::params().field_manager, ..PostParams::default() };
        let (requests, body) = (self.requests(copy), object.to_string().into_bytes());
        let is_new = resource_version.is_empty();
        let request = if is_new { requests.create(&params, body) } else { requests.replace(&copy.name, &params, body) };
        self.api.bytes(request).await.map(drop)
    }

    /// Carries out what the leader has decided.
    pub async fn write(self, write: CopyWrite) -> Result<(), Failure> {
        let (resource, is_secret) =
            (write.copy.kind.resource().unwrap_or_default(), write.copy.kind == SourceKind::Secret);
        match self.try_to_write(write).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Failure::Outdated),
            Err(error) => {
                Err(match classify(&error, Access { group: "", resource, name: None, verbs: "create, update" }) {
                    Failure::Refused(_) => Failure::Refused(error.explained(!is_secret)),
                    other => other,
                })
            }
        }
    }

    /// False if the source or the copy is no longer what the decision was about.
    async fn try_to_write(
        self,
        CopyWrite { copy, target, keys, source_id, note }: CopyWrite,
    ) -> Result<bool, ApiError> {
        let (source, unchecked) = (pin::original_of(&copy).ok_or(ApiError::Request)?, Keys::default());
        let live = self.get(&source, &unchecked).await?;
        if self.sealer().id(&source, &live.observed.sighting.keys.clone().unwrap_or_default()) != source_id {
            return Ok(false);
        }
        let mut values = live.values()?;
        match target {
            CopyTarget::New(name) => {
                let origin = self.get_origin(&name).await?;
                let marks = origin.template().map(|it| pin::restart_marks(&it.template.metadata.annotations));
                let note = CopyNote { marks: marks.unwrap_or_default(), ..note };
                self.store(&copy, &values, note, Placement::New(&name, &origin)).await?;
            }
            CopyTarget::Version(version) => {
                let held = self.get(&copy, &unchecked).await?;
                if held.observed.sighting.version != version {
                    return Ok(false);
                }
                if let Some(keys) = keys {
                    let mut of_the_source = std::mem::replace(&mut values, held.values()?);
                    for key in &keys {
                        values.take(key, &mut of_the_source);
                    }
                }
                self.store(&copy, &values, note, Placement::Over(&held)).await?;
            }
        }
        Ok(true)
    }

    /// Creates a deleted copy again from its `last` JSON. Its revision may be gone, so the `pods` own it too.
    pub async fn restore(self, copy: &Source, last: Box<[u8]>, pods: Vec<Owner>) -> Result<(), ApiError> {
        let deleted = FetchedSource::of(last.into(), copy.kind, &Keys::default())?;
        let (note, _) = sealed(copy, &deleted.observed, self.sealer()).ok_or(ApiError::Unchecked)?;
        let mut metadata = Meta { resource_version: String::new(), ..deleted.metadata()? };
        metadata.owner_references.retain(|owner| owner.kind != "Pod");
        metadata.owner_references.extend(pods.into_iter().take(MOST_PODS_AS_OWNERS));
        self.send(copy, &deleted.values()?, CopyNote { restored: Some(Time::now()), ..note.clone() }, metadata).await
    }
}
