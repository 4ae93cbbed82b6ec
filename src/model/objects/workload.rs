//! Deployments, StatefulSets and DaemonSets, as one type.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    meta::{Meta, Owner},
    pod::{Condition, Template},
};
use crate::model::{
    checksum::CHECKSUM,
    digest::{Digest, Hasher},
    last_change::LAST_CHANGE,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];

    /// `None` for whatever reroll cannot roll, such as a Job or another API group's StatefulSet.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| api_version == "apps/v1" && known.kind() == kind)
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
        }
    }

    pub fn resource(self) -> &'static str {
        match self {
            Self::Deployment => "deployments",
            Self::StatefulSet => "statefulsets",
            Self::DaemonSet => "daemonsets",
        }
    }

    /// The resource that the sidecar must `get` to learn which template its pod was made from.
    pub fn revision_resource(self) -> Option<&'static str> {
        match self {
            Self::Deployment => Some("replicasets"),
            Self::StatefulSet => None,
            Self::DaemonSet => Some("controllerrevisions"),
        }
    }
}

/// A workload in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkloadName {
    pub kind: WorkloadKind,
    pub name: String,
}

impl WorkloadName {
    /// `None` if reroll cannot roll that owner.
    pub fn of(owner: &Owner) -> Option<Self> {
        Some(Self { kind: WorkloadKind::of(&owner.api_version, &owner.kind)?, name: owner.name.clone() })
    }
}

/// As kubectl spells it.
impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.resource().trim_end_matches('s'))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: Meta,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct WorkloadSpec {
    pub replicas: Option<u32>,
    pub paused: bool,
    #[serde(alias = "updateStrategy")]
    pub strategy: Strategy,
    pub template: Revision,
    pub ordinals: Ordinals,
}

/// How a StatefulSet numbers its pods.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: String,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RollingUpdate {
    pub partition: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub observed_generation: i64,
    pub update_revision: String,
    pub collision_count: u32,
    /// Old and new pods together. A DaemonSet does not count them.
    pub replicas: u32,
    #[serde(alias = "updatedNumberScheduled")]
    pub updated_replicas: u32,
    #[serde(alias = "numberReady")]
    pub ready_replicas: u32,
    pub desired_number_scheduled: u32,
    pub conditions: Vec<Condition>,
}

impl Workload {
    pub fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(self.status.desired_number_scheduled)
    }

    pub fn template(&self) -> &Template {
        &self.spec.template.template
    }

    /// How many pods have an earlier template.
    pub fn old_pods(&self) -> u32 {
        self.status.replicas.max(self.status.desired_number_scheduled).saturating_sub(self.status.updated_replicas)
    }

    /// Whether every pod is Ready, and all have been updated that a StatefulSet's partition lets be.
    pub fn is_rolled_out(&self) -> bool {
        let partition = self.spec.strategy.rolling_update.as_ref().map_or(0, |rolling| rolling.partition);
        self.status.observed_generation >= self.metadata.generation
            && self.old_pods() <= partition
            && self.status.ready_replicas >= self.replicas()
    }
}

/// A pod template, with a digest of all of it, also of the fields that reroll does not read.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Revision {
    pub template: Template,
    pub digest: Digest,
    /// The digest without the two annotations that reroll writes.
    pub unstamped: Digest,
    /// Whether it has an annotations map, counting those that [`Meta`] drops.
    pub annotated: bool,
}

impl TryFrom<Value> for Revision {
    type Error = serde_json::Error;

    fn try_from(mut value: Value) -> Result<Self, Self::Error> {
        let (template, digest) = (Template::deserialize(&value)?, digest_of(&value));
        let annotations = value.pointer_mut("/metadata/annotations").filter(|annotations| annotations.is_object());
        let annotated = annotations.is_some();
        if let Some(annotations) = annotations {
            remove_the_stamp(annotations);
        }
        Ok(Self { template, digest, unstamped: digest_of(&value), annotated })
    }
}

/// The API server keeps no empty map, so one that has become empty counts as absent.
fn remove_the_stamp(annotations: &mut Value) {
    let Some(map) = annotations.as_object_mut() else { return };
    map.retain(|name, _| name != CHECKSUM && name != LAST_CHANGE);
    if map.is_empty() {
        *annotations = Value::Null;
    }
}

fn digest_of(template: &Value) -> Digest {
    let mut hasher = Hasher::default();
    hash_template(template, &mut hasher);
    hasher.finish()
}

/// Leaves out what a ReplicaSet or a ControllerRevision adds to its copy of the template.
fn hash_template(value: &Value, hasher: &mut Hasher) {
    match value {
        Value::Object(map) => {
            let counts =
                |name: &str, value: &Value| !value.is_null() && name != "pod-template-hash" && name != "$patch";
            let mut fields: Vec<_> = map.iter().filter(|(name, value)| counts(name, value)).collect();
            fields.sort_by_key(|(name, _)| *name);
            hasher.add("{");
            for (name, value) in fields {
                hasher.add(name);
                hash_template(value, hasher);
            }
            hasher.add("}");
        }
        Value::Array(items) => {
            hasher.add("[");
            for item in items {
                hash_template(item, hasher);
            }
            hasher.add("]");
        }
        scalar => {
            hasher.add(scalar.to_string());
        }
    }
}
