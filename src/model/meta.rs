//! The metadata that every object has.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use crate::model::clock::Time;

/// kubectl keeps a copy of the whole manifest there, with a Secret's values. So [`Meta`] leaves it out.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub type Annotations = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    #[serde(deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "annotations")]
    pub annotations: Annotations,
    #[serde(deserialize_with = "or_default")]
    pub owner_references: Vec<Owner>,
}

/// Any object, of which nothing else is read.
#[derive(Deserialize)]
pub struct MetadataOnly {
    pub metadata: Meta,
}

/// One manager's latest write to an object. [`Meta`] leaves these out, since few readers need them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ManagedFieldsEntry {
    pub time: Option<Time>,
}

impl Meta {
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl Owner {
    /// A pod, as what an Event is about.
    pub fn pod(name: &str, uid: &str) -> Self {
        Self { api_version: "v1".into(), kind: "Pod".into(), name: name.into(), uid: uid.into(), controller: false }
    }

    /// As kubectl spells it: `deployment/app`.
    pub fn title(&self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.name)
    }

    pub fn is_a_replica_set(&self) -> bool {
        self.api_version == "apps/v1" && self.kind == "ReplicaSet"
    }
}

/// Reads what Kubernetes or a person wrote with `lenient`. A binary form is reroll's own, and has the value as it is.
pub fn leniently<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
    lenient: impl FnOnce(D) -> Result<T, D::Error>,
) -> Result<T, D::Error> {
    if input.is_human_readable() { lenient(input) } else { T::deserialize(input) }
}

/// Rendered manifests often leave a list or map as `null`, which Kubernetes reads as empty.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    leniently(input, |input| Ok(Option::deserialize(input)?.unwrap_or_default()))
}

/// For fields that only refine a decision. If one has the wrong type, the API server says so better than reroll could.
pub fn or_default_if_wrong<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(input: D) -> Result<T, D::Error> {
    leniently(input, |input| Ok(T::deserialize(serde_json::Value::deserialize(input)?).unwrap_or_default()))
}

fn annotations<'de, D: Deserializer<'de>>(input: D) -> Result<Annotations, D::Error> {
    leniently(input, |input| {
        let all: BTreeMap<String, Option<String>> = or_default(input)?;
        let kept = all.into_iter().filter(|(name, _)| name != LAST_APPLIED);
        Ok(kept.map(|(name, value)| (name, value.unwrap_or_default())).collect())
    })
}
