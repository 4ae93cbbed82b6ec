//! Deployments, StatefulSets, DaemonSets and Argo Rollouts, as one type.

mod kind;
pub mod origin;

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::model::{
    clock::Time,
    digest::{Digest, Hasher},
    meta::{Meta, Owner, or_default},
    pod::{Condition, Template},
    stamp::{CHECKSUM, LAST_CHANGE},
};

pub use self::kind::WorkloadKind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_field_names, reason = "`workloadRef` is the name that a Rollout uses")]
pub struct Workload {
    pub metadata: Meta,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
    /// The Deployment that `spec.workload_ref` names, once its template has been [taken](Self::take_template_from).
    #[serde(skip)]
    pub workload_ref: Option<Box<Meta>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub replicas: Option<u32>,
    pub paused: bool,
    pub min_ready_seconds: u32,
    #[serde(alias = "updateStrategy")]
    pub strategy: Strategy,
    #[serde(deserialize_with = "or_default")]
    pub template: Revision,
    pub ordinals: Ordinals,
    /// A Rollout can take its template from another object.
    pub workload_ref: Option<WorkloadRef>,
    /// A Rollout restarts each pod that was created before this time.
    pub restart_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadRef {
    pub kind: String,
    pub name: String,
}

/// How a StatefulSet numbers its pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: String,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RollingUpdate {
    pub partition: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    #[serde(deserialize_with = "generation")]
    pub observed_generation: i64,
    /// Of the Deployment that a Rollout's `workloadRef` names.
    #[serde(deserialize_with = "generation")]
    pub workload_observed_generation: i64,
    /// A Rollout has given up its current template, and runs the stable one.
    pub abort: bool,
    /// The latest `restartAt` that a Rollout has carried out.
    pub restarted_at: Option<Time>,
    #[serde(alias = "currentPodHash")]
    pub update_revision: String,
    pub collision_count: u32,
    /// Old and new pods together.
    #[serde(alias = "currentNumberScheduled")]
    pub replicas: u32,
    #[serde(alias = "updatedNumberScheduled")]
    pub updated_replicas: u32,
    #[serde(alias = "numberReady")]
    pub ready_replicas: u32,
    /// Those that have been Ready for `minReadySeconds`.
    #[serde(alias = "numberAvailable")]
    pub available_replicas: u32,
    pub desired_number_scheduled: u32,
    pub conditions: Vec<Condition>,
}

/// A Rollout writes its generations as text.
fn generation<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    let value = Value::deserialize(input)?;
    Ok(value.as_i64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_default())
}

impl Workload {
    /// The name of the Deployment that its `workloadRef` names.
    pub fn workload_ref_name(&self) -> Option<&str> {
        self.spec.workload_ref.as_ref().filter(|it| it.kind == "Deployment").map(|it| &*it.name)
    }

    /// Takes the Deployment's template, and those of its annotations that this workload lacks.
    pub fn take_template_from(&mut self, mut deployment: Self) {
        deployment.metadata.annotations.append(&mut self.metadata.annotations);
        self.metadata.annotations = std::mem::take(&mut deployment.metadata.annotations);
        self.spec.template = deployment.spec.template;
        self.workload_ref = Some(Box::new(deployment.metadata));
    }

    /// Whether the status is about the spec as it is now.
    pub fn is_observed(&self) -> bool {
        let referred_generation = self.workload_ref.as_ref().map_or(0, |deployment| deployment.generation);
        self.status.observed_generation >= self.metadata.generation
            && self.status.workload_observed_generation >= referred_generation
    }

    /// Changes with each rollout, also with one that leaves the template as it is.
    pub fn rollout_mark(&self) -> Digest {
        let template = self.spec.template.digest;
        self.spec.restart_at.map_or(template, |time| Hasher::default().add(template).add(time.to_string()).finish())
    }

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

    /// How many of a StatefulSet's pods a rollout leaves out.
    pub fn partition(&self) -> u32 {
        self.spec.strategy.rolling_update.as_ref().map_or(0, |rolling| rolling.partition)
    }

    /// Whether the pod is one of those. The partition counts pods from the first ordinal, which need not be 0.
    pub fn is_below_the_partition(&self, pod: &str) -> bool {
        let ordinal = pod.rsplit('-').next().and_then(|ordinal| ordinal.parse::<u32>().ok());
        ordinal.and_then(|it| it.checked_sub(self.spec.ordinals.start)).is_some_and(|index| index < self.partition())
    }

    pub fn updates_on_delete(&self) -> bool {
        self.spec.strategy.kind == "OnDelete"
    }

    /// Whether the strategy never replaces this pod by itself.
    pub fn leaves_behind(&self, pod: &str) -> bool {
        self.updates_on_delete() || self.is_below_the_partition(pod)
    }

    /// Whether its controller has seen the spec, and has replaced all the pods that the partition lets it.
    pub fn is_updated(&self) -> bool {
        self.is_observed() && self.status.restarted_at >= self.spec.restart_at && self.old_pods() <= self.partition()
    }

    pub fn is_available(&self) -> bool {
        self.status.available_replicas >= self.replicas()
    }

    /// Whether its rollout is complete.
    pub fn is_rolled_out(&self) -> bool {
        self.is_updated() && self.is_available()
    }

    /// When a rollout that last moved at `progressed` is overdue. A pod that sits out `minReadySeconds` is not late.
    pub fn overdue_at(&self, progressed: Time, deadline: Duration) -> Time {
        progressed + Duration::from_secs(self.spec.min_ready_seconds.into()) + deadline
    }

    /// A kind with ReplicaSets has a deadline of its own, and says when that has passed. The others are stalled once
    /// they are overdue.
    pub fn has_stalled(&self, kind: WorkloadKind, is_overdue: impl FnOnce() -> bool) -> bool {
        if kind.has_replica_sets() {
            self.is_observed() && self.status.conditions.iter().any(Condition::is_past_the_deadline)
        } else {
            is_overdue()
        }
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

/// Only the fields that reroll reads, so the digests of what is read back differ.
impl Serialize for Revision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.template.serialize(serializer)
    }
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
