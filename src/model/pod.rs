//! Pods and pod specs.

use std::{cmp::Reverse, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    clock::Time,
    meta::{Meta, or_default, or_default_if_wrong},
    source::{Source, SourceKind},
};

pub use super::pod_status::{Condition, ContainerStatus, PodStatus, Run};

/// The name of reroll's own container.
pub const SIDECAR: &str = "reroll";

/// How the name of the token volume begins. The API server adds it to every pod, and it is not the application's config.
pub const TOKEN_VOLUME: &str = "kube-api-access-";

/// Ties a pod of a Deployment to its template.
pub const TEMPLATE_LABEL: &str = "pod-template-hash";
/// The same for a StatefulSet or DaemonSet.
pub const REVISION_LABEL: &str = "controller-revision-hash";
/// The same for an Argo Rollout.
pub const ROLLOUT_LABEL: &str = "rollouts-pod-template-hash";
pub const REVISION_LABELS: [&str; 3] = [ROLLOUT_LABEL, TEMPLATE_LABEL, REVISION_LABEL];

/// From this many crashes on, the kubelet takes longer to start the container again than a new pod would.
const LONG_BACK_OFF: u32 = 3;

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

    /// The longest time from a fault in a running container until a probe reports it. `None` if there is no probe.
    pub fn slowest_probe(&self) -> Option<Duration> {
        let probes = self.long_running_containers().flat_map(|it| [it.readiness_probe, it.liveness_probe]);
        probes.flatten().map(Probe::time_to_fail).max()
    }

    /// How long the probes allow a container from its start until it is Ready.
    pub fn time_to_get_ready(&self) -> Duration {
        let of_one = |container: &Container| {
            let probes = [container.startup_probe, container.readiness_probe].into_iter().flatten();
            probes.map(Probe::time_to_fail_at_first).fold(Duration::ZERO, Duration::saturating_add)
        };
        self.long_running_containers().map(of_one).max().unwrap_or_default()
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
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub startup_probe: Option<Probe>,
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub readiness_probe: Option<Probe>,
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub liveness_probe: Option<Probe>,
}

/// The timing of a probe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    initial_delay_seconds: Option<u32>,
    period_seconds: Option<u32>,
    timeout_seconds: Option<u32>,
    failure_threshold: Option<u32>,
}

impl Probe {
    /// The longest time from a fault until the probe reports it. Kubernetes' defaults also apply to a 0.
    fn time_to_fail(self) -> Duration {
        let or = |field: Option<u32>, default| field.filter(|number| *number > 0).unwrap_or(default);
        let seconds = |field, default| Duration::from_secs(or(field, default).into());
        let (period, timeout) = (seconds(self.period_seconds, 10), seconds(self.timeout_seconds, 1));
        // The next check begins only when the one before has ended.
        period.max(timeout).saturating_mul(or(self.failure_threshold, 3)).saturating_add(timeout)
    }

    /// The same, from the start of its container.
    fn time_to_fail_at_first(self) -> Duration {
        self.time_to_fail().saturating_add(Duration::from_secs(self.initial_delay_seconds.unwrap_or(0).into()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    post_start: Option<Handler>,
}

/// What it does makes no difference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Handler {}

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

    /// The value of an option of its program. The flag wins over the environment variable.
    pub fn option(&self, flag: &str, variable: &str) -> Option<&str> {
        let words = self.command.iter().chain(&self.args).flat_map(|word| word.splitn(2, '='));
        let from_flag = words.skip_while(|word| *word != flag).nth(1);
        from_flag.or(self.env.iter().find(|found| found.name == variable).map(|found| found.value.as_str()))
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
#[allow(clippy::struct_field_names, reason = "these are the names in Kubernetes")]
pub struct EnvValue {
    pub config_map_key_ref: Option<Reference>,
    pub secret_key_ref: Option<Reference>,
    /// A key of a file in one of the pod's volumes. It names no source, so only `optional` matters.
    pub file_key_ref: Option<Reference>,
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
    #[serde(deserialize_with = "or_default_if_wrong")]
    pub csi: Option<Csi>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Csi {
    volume_attributes: CsiAttributes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CsiAttributes {
    secret_provider_class: Option<String>,
}

impl Volume {
    /// The secret store that fills it, if one does.
    pub fn provider_class(&self) -> Option<Source> {
        let name = self.csi.as_ref()?.volume_attributes.secret_provider_class.as_ref()?;
        Some(Source::new(SourceKind::SecretProviderClass, name))
    }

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

impl Pod {
    pub fn created(&self) -> Time {
        self.metadata.creation_timestamp.unwrap_or(Time::EPOCH)
    }

    pub fn is_ready(&self) -> bool {
        self.met_condition("Ready").is_some()
    }

    /// False if the pod is terminating or has ended. Its sidecar then never acts.
    pub fn is_active(&self) -> bool {
        self.metadata.deletion_timestamp.is_none() && !self.has_ended()
    }

    pub fn has_ended(&self) -> bool {
        ["Succeeded", "Failed"].contains(&self.status.phase.as_str())
    }

    /// Whether some of its containers have yet to start for the first time.
    pub fn is_starting(&self) -> bool {
        self.status.phase == "Pending"
    }

    pub fn has_sidecar(&self) -> bool {
        self.spec.sidecar().is_some()
    }

    /// When it last became Ready, or a container last started. A quick restart need not show in the condition.
    pub fn well_since(&self) -> Option<Time> {
        let starts = self.container_statuses().filter_map(|container| container.state.running.as_ref()?.started_at);
        starts.chain(self.condition("Ready").and_then(|ready| ready.last_transition_time)).max()
    }

    /// A pod that has never been Ready has had that condition unchanged since the kubelet took it on.
    pub fn has_been_ready(&self) -> bool {
        let times = self.condition("Ready").and_then(|ready| ready.last_transition_time).zip(self.status.start_time);
        self.is_ready() || times.is_some_and(|(changed, admitted)| changed > admitted + Duration::from_secs(1))
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn met_condition(&self, kind: &str) -> Option<&Condition> {
        self.condition(kind).filter(|condition| condition.status == "True")
    }

    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    /// How often the application's containers have restarted, all together.
    pub fn restarts(&self) -> u32 {
        let statuses = self.container_statuses().filter(|status| status.name != SIDECAR);
        statuses.fold(0, |sum, status| sum.saturating_add(status.restart_count))
    }

    /// Whether the container is among the [`Self::starts`].
    pub fn has_started(&self, container: &str) -> bool {
        self.starts().any(|(started, _)| started == container)
    }

    /// When the container last started, whether or not it still runs.
    pub fn latest_start(&self, container: &str) -> Option<Time> {
        let status = self.container_statuses().find(|status| status.name == container)?;
        status.state.running.as_ref().or(status.state.terminated.as_ref())?.started_at
    }

    /// The application's containers that have crashed at least twice. One that runs again may have recovered.
    pub fn crashed_containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        let statuses = self.container_statuses().filter(|status| status.name != SIDECAR);
        statuses.filter(|status| status.has_crashed() && !self.has_done_its_work(status))
    }

    pub fn is_crashing(&self) -> bool {
        !self.is_ready() && self.crashed_containers().next().is_some()
    }

    /// The containers that are down, and that the kubelet will not start again soon.
    pub fn containers_in_back_off(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.crashed_containers().filter(|status| status.state.running.is_none() && status.crashes() >= LONG_BACK_OFF)
    }

    fn has_done_its_work(&self, status: &ContainerStatus) -> bool {
        status.state.terminated.as_ref().is_some_and(|run| run.exit_code == 0) && self.spec.runs_once(&status.name)
    }

    /// When each container that holds config got it: those that run, init containers that have done their work, and
    /// those that sit out a long back-off for what they got. Any other reads the config afresh in a moment.
    pub fn starts(&self) -> impl Iterator<Item = (&str, Time)> {
        self.container_statuses().filter(|status| status.name != SIDECAR).filter_map(|status| {
            let stays_down =
                || self.has_done_its_work(status) || self.containers_in_back_off().any(|it| it.name == status.name);
            let run = status.state.running.as_ref().or_else(|| status.last_exit().filter(|_| stays_down()))?;
            Some((status.name.as_str(), run.start()?))
        })
    }

    /// When the last of those containers started, or else when the pod was created.
    pub fn last_start(&self) -> Time {
        self.starts().map(|(_, started)| started).max().unwrap_or(self.created())
    }

    /// The label that tells which template it was made from.
    pub fn revision(&self) -> Option<&str> {
        REVISION_LABELS.iter().find_map(|name| self.metadata.labels.get(*name)).map(String::as_str)
    }
}
