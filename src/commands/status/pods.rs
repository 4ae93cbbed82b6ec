//! The fields of a pod that only `status` reads. They are apart from the model's, so that the sidecar does not hold them.

use serde::Deserialize;

use super::{
    gap::{Gap, Reading},
    workload::LiveWorkload,
};
use crate::{
    model::{
        clock::Time,
        objects::{
            Meta, or_default,
            pod::{Condition, ContainerStatus, REVISION_LABELS, ROLLOUT_LABEL, SIDECAR, TEMPLATE_LABEL},
            workload::WorkloadKind,
        },
    },
    runtime::METRICS_PORT,
};

/// The longest name that Kubernetes allows for a ReplicaSet.
const LONGEST_NAME: usize = 253;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LivePod {
    pub metadata: Meta,
    spec: LivePodSpec,
    pub status: LivePodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LivePodSpec {
    init_containers: Vec<LiveContainer>,
    containers: Vec<LiveContainer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LiveContainer {
    name: String,
    command: Vec<String>,
    args: Vec<String>,
    env: Vec<Variable>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    #[serde(deserialize_with = "or_default")]
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LivePodStatus {
    phase: String,
    #[serde(rename = "podIP")]
    address: String,
    conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

impl LivePod {
    pub fn belongs_to(&self, workload: &LiveWorkload) -> bool {
        let Some(owner) = self.metadata.controller() else { return false };
        if !workload.kind.is_some_and(WorkloadKind::has_replica_sets) {
            return owner.uid == workload.metadata().uid;
        }
        // A ReplicaSet's name is its Deployment's, cut to fit, and then the hash of its template.
        // Going by the name means that the caller needs no permission to read ReplicaSets.
        let label = if workload.kind == Some(WorkloadKind::Rollout) { ROLLOUT_LABEL } else { TEMPLATE_LABEL };
        let Some(hash) = self.metadata.labels.get(label) else { return false };
        let Some(stem) = owner.name.strip_suffix(&format!("-{hash}")) else { return false };
        let name = &workload.metadata().name;
        let has_its_name = stem == name || (owner.name.len() == LONGEST_NAME && name.starts_with(stem));
        has_its_name && self.metadata.namespace == workload.metadata().namespace
    }

    /// The label that tells which template the pod was made from.
    pub fn revision(&self) -> Option<&str> {
        let labels = &self.metadata.labels;
        REVISION_LABELS.iter().find_map(|name| labels.get(*name)).map(String::as_str)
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

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// When it last became Ready, or a container last started. A quick restart need not show in the condition.
    pub fn well_since(&self) -> Option<Time> {
        let containers = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        let starts = containers.filter_map(|container| container.state.running.as_ref()?.started_at);
        starts.chain(self.condition("Ready").and_then(|ready| ready.last_transition_time)).max()
    }

    pub fn has_sidecar(&self) -> bool {
        self.spec.sidecar().is_some()
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// For a pod of the controller.
    pub fn controller_port(&self) -> u16 {
        let mut settings =
            self.spec.containers.iter().filter_map(|it| it.option("--metrics-port", "REROLL_METRICS_PORT"));
        settings.find_map(|text| text.parse().ok()).unwrap_or(METRICS_PORT)
    }

    /// The port on which the sidecar serves its metrics, or why it does not.
    pub fn metrics_port(&self) -> Reading<u16> {
        let sidecar = self.spec.sidecar().ok_or_else(|| Gap::lasting("the pod has no sidecar"))?;
        let mut statuses = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        if let Some(status) = statuses.find(|status| status.name == SIDECAR)
            && let Some(waiting) = &status.state.waiting
        {
            return Err(Gap::passing(format!("the sidecar is not running: {}", waiting.reason)));
        }
        let setting = sidecar.option("--metrics-port", "REROLL_METRICS_PORT");
        match setting.and_then(|text| text.parse().ok()).unwrap_or(METRICS_PORT) {
            0 => Err(Gap::lasting("the sidecar's metrics are off; turn them on with reroll inject --metrics-port")),
            _ if self.status.address.is_empty() => Err(Gap::passing("the pod has not started")),
            port => Ok(port),
        }
    }
}

impl LivePodSpec {
    pub fn sidecar(&self) -> Option<&LiveContainer> {
        self.init_containers.iter().chain(&self.containers).find(|container| container.name == SIDECAR)
    }
}

impl LiveContainer {
    /// The value of an option of `reroll run`. The flag wins over the environment variable.
    pub fn option(&self, flag: &str, variable: &str) -> Option<&str> {
        let words = self.command.iter().chain(&self.args).flat_map(|word| word.splitn(2, '='));
        let from_flag = words.skip_while(|word| *word != flag).nth(1);
        let from_variable = self.env.iter().find(|found| found.name == variable).map(|found| found.value.as_str());
        from_flag.or(from_variable)
    }
}
