//! Pods and pod specs.

use std::{cmp::Reverse, path::Path};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::meta::{Meta, or_default, or_default_if_wrong};
use crate::model::{clock::Time, source::Source};

/// The name of reroll's own container.
pub const SIDECAR: &str = "reroll";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Template {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Meta,
    pub spec: PodSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

    /// The application's containers that keep running, native sidecars included.
    pub fn long_running_containers(&self) -> impl Iterator<Item = &Container> {
        self.all_containers().filter(|container| container.name != SIDECAR && !self.runs_once(&container.name))
    }

    /// The application's deepest mount above `path`. Of equals, the first of the main containers' wins.
    pub fn mount_holding(&self, path: &str) -> Option<(&Container, &VolumeMount)> {
        let containers = self.containers.iter().chain(&self.init_containers);
        deepest_mount(containers.filter(|container| container.name != SIDECAR), path)
    }

    pub fn sidecar(&self) -> Option<&Container> {
        self.all_containers().find(|container| container.name == SIDECAR)
    }
}

/// The deepest mount above `path` in any of the containers. Of equals, the first wins.
pub fn deepest_mount<'a>(
    containers: impl Iterator<Item = &'a Container>,
    path: &str,
) -> Option<(&'a Container, &'a VolumeMount)> {
    let mounts = containers.flat_map(|container| container.volume_mounts.iter().map(move |mount| (container, mount)));
    let above = mounts.filter(|(_, mount)| mount.holds(path));
    above.min_by_key(|(_, mount)| Reverse(Path::new(&mount.mount_path).components().count()))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub restart_policy: Option<String>,
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub image: String,
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub command: Vec<String>,
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub args: Vec<String>,
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub ports: Vec<Port>,
    #[serde(deserialize_with = "or_default")]
    pub env: Vec<EnvVar>,
    #[serde(deserialize_with = "or_default")]
    pub env_from: Vec<EnvFrom>,
    #[serde(deserialize_with = "or_default")]
    pub volume_mounts: Vec<VolumeMount>,
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub lifecycle: Lifecycle,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    #[serde(skip_serializing)]
    pub post_start: Option<IgnoredAny>,
}

impl Container {
    /// The kubelet starts the next container only when this hook has returned.
    pub fn has_start_hook(&self) -> bool {
        self.lifecycle.post_start.is_some()
    }

    /// The file name of its command, if the spec gives one.
    pub fn program(&self) -> Option<&str> {
        self.command.first()?.rsplit('/').next()
    }

    /// Its image without registry, path, tag and digest, such as `nginx`.
    pub fn image_name(&self) -> &str {
        let last_part = self.image.rsplit('/').next().unwrap_or_default();
        last_part.split([':', '@']).next().unwrap_or_default()
    }

    pub fn image_tag(&self) -> Option<&str> {
        let last_part = self.image.split('@').next()?.rsplit('/').next()?;
        Some(last_part.split_once(':')?.1)
    }

    pub fn declares_port(&self, port: u16) -> bool {
        self.ports.iter().any(|declared| declared.container_port == port)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub container_port: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvVar {
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub name: String,
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub value: String,
    pub value_from: Option<EnvValue>,
}

impl EnvVar {
    /// The ConfigMap or Secret that it comes from, if any.
    pub fn reference(&self) -> Option<(Source, &Reference)> {
        let from = self.value_from.as_ref()?;
        either(from.config_map_key_ref.as_ref(), from.secret_key_ref.as_ref())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvValue {
    pub config_map_key_ref: Option<Reference>,
    pub secret_key_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvFrom {
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub prefix: String,
    pub config_map_ref: Option<Reference>,
    pub secret_ref: Option<Reference>,
}

impl EnvFrom {
    pub fn reference(&self) -> Option<(Source, &Reference)> {
        either(self.config_map_ref.as_ref(), self.secret_ref.as_ref())
    }
}

/// Wherever a spec can name a ConfigMap or a Secret, it names at most one of the two.
fn either<'a>(config_map: Option<&'a Reference>, secret: Option<&'a Reference>) -> Option<(Source, &'a Reference)> {
    let config_map = config_map.map(|reference| (Source::config_map(&reference.name), reference));
    let secret = secret.map(|reference| (Source::secret(&reference.name), reference));
    config_map.into_iter().chain(secret).find(|(source, _)| !source.name.is_empty())
}

/// Any of the ways in which a pod spec names a ConfigMap or Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Item {
    pub key: String,
    pub path: String,
}

impl Item {
    /// The key's file, relative to the volume.
    pub fn file(&self) -> String {
        clean_path(&self.path)
    }
}

/// The relative path without `.` and repeated slashes.
pub fn clean_path(path: &str) -> String {
    path.split('/').filter(|part| !part.is_empty() && *part != ".").collect::<Vec<_>>().join("/")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeMount {
    pub name: String,
    pub mount_path: String,
    #[serde(deserialize_with = "or_default")]
    pub sub_path: String,
    #[serde(deserialize_with = "or_default")]
    pub sub_path_expr: String,
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub read_only: bool,
}

impl VolumeMount {
    pub fn holds(&self, path: &str) -> bool {
        !self.mount_path.is_empty() && Path::new(path).starts_with(&self.mount_path)
    }

    /// Whether the two can show the same files.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (Path::new(&self.sub_path), Path::new(&other.sub_path));
        self.name == other.name && (ours.starts_with(theirs) || theirs.starts_with(ours))
    }

    pub fn is_whole_volume(&self) -> bool {
        self.sub_path.is_empty() && self.sub_path_expr.is_empty()
    }
}

/// A volume, or one of the sources of a projected volume, which have the same shape and no name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub config_map: Option<Reference>,
    pub secret: Option<Reference>,
    pub projected: Option<Projected>,
}

impl Volume {
    /// The parts of a projection, or else the volume itself.
    pub fn parts(&self) -> &[Self] {
        self.projected.as_ref().map_or(std::slice::from_ref(self), |projected| &projected.sources)
    }

    /// The ConfigMaps and Secrets that fill it, in order.
    pub fn references(&self) -> impl Iterator<Item = (Source, &Reference)> {
        self.parts().iter().filter_map(|part| either(part.config_map.as_ref(), part.secret.as_ref()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Projected {
    #[serde(deserialize_with = "or_default")]
    pub sources: Vec<Volume>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    /// When the kubelet took the pod on, by the node's clock.
    pub start_time: Option<Time>,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Time>,
}

impl Condition {
    /// Of a Deployment or an Argo Rollout.
    pub fn is_past_the_deadline(&self) -> bool {
        self.reason == "ProgressDeadlineExceeded"
    }

    pub fn ready() -> Self {
        Self { kind: "Ready".into(), status: "True".into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub state: ContainerState,
    pub last_state: ContainerState,
    pub restart_count: u32,
}

impl ContainerStatus {
    pub fn running(name: &str, started: Time) -> Self {
        let running = Some(Run { started_at: Some(started), ..Run::default() });
        Self { name: name.to_owned(), state: ContainerState { running, terminated: None }, ..Self::default() }
    }

    /// The current run and the one before, as far as there are any.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        [&self.state.running, &self.state.terminated, &self.last_state.terminated].into_iter().flatten()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub running: Option<Run>,
    pub terminated: Option<Run>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub exit_code: i32,
}

impl Pod {
    pub fn created(&self) -> Time {
        self.metadata.creation_timestamp.unwrap_or(Time::EPOCH)
    }

    pub fn is_ready(&self) -> bool {
        self.met_condition("Ready").is_some()
    }

    pub fn met_condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind && condition.status == "True")
    }

    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    /// How often the application's containers have restarted, all together.
    pub fn restarts(&self) -> u32 {
        let statuses = self.container_statuses().filter(|status| status.name != SIDECAR);
        statuses.fold(0, |sum, status| sum.saturating_add(status.restart_count))
    }

    /// When the container last started, whether or not it still runs.
    pub fn latest_start(&self, container: &str) -> Option<Time> {
        let status = self.container_statuses().find(|status| status.name == container)?;
        status.state.running.as_ref().or(status.state.terminated.as_ref())?.started_at
    }

    /// When each container that holds config got it: those that run, and init containers that have done their work.
    /// Any other reads the config afresh at its next start.
    pub fn starts(&self) -> impl Iterator<Item = (&str, Time)> {
        self.container_statuses().filter(|status| status.name != SIDECAR).filter_map(|status| {
            let has_done_its_work = |run: &&Run| run.exit_code == 0 && self.spec.runs_once(&status.name);
            let run = status.state.running.as_ref().or(status.state.terminated.as_ref().filter(has_done_its_work))?;
            Some((status.name.as_str(), run.started_at?))
        })
    }
}
