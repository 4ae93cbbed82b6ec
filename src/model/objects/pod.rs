//! Pods and pod specs.

use serde::Deserialize;

use super::{Meta, or_default};
use crate::model::clock::Time;

/// The name of reroll's own container.
pub const SIDECAR: &str = "reroll";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Template {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Meta,
    pub spec: PodSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "or_default")]
    pub init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    pub volumes: Vec<Volume>,
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// Whether the container is an init container that runs once, and not a native sidecar.
    pub fn runs_once(&self, container: &str) -> bool {
        self.init_containers
            .iter()
            .any(|init| init.name == container && init.restart_policy.as_deref() != Some("Always"))
    }

    pub fn sidecar(&self) -> Option<&Container> {
        self.all_containers().find(|container| container.name == SIDECAR)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub restart_policy: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub env: Vec<EnvVar>,
    #[serde(deserialize_with = "or_default")]
    pub env_from: Vec<EnvFrom>,
    #[serde(deserialize_with = "or_default")]
    pub volume_mounts: Vec<VolumeMount>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvVar {
    pub value_from: Option<EnvValue>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvValue {
    pub config_map_key_ref: Option<Reference>,
    pub secret_key_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvFrom {
    pub config_map_ref: Option<Reference>,
    pub secret_ref: Option<Reference>,
}

/// Any of the ways in which a pod spec names a ConfigMap or Secret.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Reference {
    #[serde(alias = "secretName")]
    pub name: String,
    pub key: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub items: Vec<Item>,
    #[serde(deserialize_with = "or_default")]
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Item {
    pub key: String,
    pub path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeMount {
    pub name: String,
    pub mount_path: String,
    #[serde(deserialize_with = "or_default")]
    pub sub_path: String,
    #[serde(deserialize_with = "or_default")]
    pub sub_path_expr: String,
}

impl VolumeMount {
    pub fn is_whole_volume(&self) -> bool {
        self.sub_path.is_empty() && self.sub_path_expr.is_empty()
    }
}

/// A volume, or one of the sources of a projected volume, which have the same shape and no name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub config_map: Option<Reference>,
    pub secret: Option<Reference>,
    pub projected: Option<Projected>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Projected {
    #[serde(deserialize_with = "or_default")]
    pub sources: Vec<Volume>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ContainerStatus {
    pub name: String,
    pub state: ContainerState,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub running: Option<Run>,
    pub terminated: Option<Run>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub started_at: Option<Time>,
    pub exit_code: i32,
}

impl Pod {
    pub fn created(&self) -> Time {
        self.metadata.creation_timestamp.unwrap_or(Time::EPOCH)
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.status == "True")
    }

    /// When each container that holds config got it: those that run, and init containers that have done their work.
    /// Any other reads the config afresh at its next start.
    pub fn starts(&self) -> impl Iterator<Item = (&str, Time)> {
        let statuses = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        statuses.filter(|status| status.name != SIDECAR).filter_map(|status| {
            let done =
                status.state.terminated.as_ref().filter(|run| run.exit_code == 0 && self.spec.runs_once(&status.name));
            Some((status.name.as_str(), status.state.running.as_ref().or(done)?.started_at?))
        })
    }
}
