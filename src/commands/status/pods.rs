//! A workload's pods: which they are, where their sidecars listen, and what the metrics there mean.

use serde::Deserialize;
use serde_json::Value;

use super::facts::{Found, Had};
use crate::{
    model::{
        clock::Time,
        objects::{Meta, or_default, pod::SIDECAR, workload::WorkloadKind},
    },
    sidecar::METRICS_PORT,
};

const LONGEST_NAME: usize = 253;

/// The fields of a pod that only `status` reads, and that the sidecar should not have to hold.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Replica {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    init_containers: Vec<Container>,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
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
#[serde(default)]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    address: String,
    #[serde(rename = "initContainerStatuses")]
    init_containers: Vec<Value>,
    #[serde(rename = "containerStatuses")]
    containers: Vec<Value>,
}

impl Replica {
    /// Leaves out pods that are ending or have ended, whose sidecars never act.
    pub fn serves(&self, found: &Found) -> bool {
        let has_ended =
            self.metadata.deletion_timestamp.is_some() || ["Succeeded", "Failed"].contains(&self.status.phase.as_str());
        let Some(owner) = self.metadata.controller().filter(|_| !has_ended) else { return false };
        let workload = &found.workload.metadata;
        if found.kind != WorkloadKind::Deployment {
            return owner.uid == workload.uid;
        }
        // A ReplicaSet is named after its Deployment, cut to fit. That spares the caller the right to read it.
        let hash = self.metadata.labels.get("pod-template-hash");
        let stem = hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-'));
        stem.is_some_and(|stem| {
            stem == workload.name || (owner.name.len() == LONGEST_NAME && workload.name.starts_with(stem))
        })
    }

    pub fn metrics_port(&self) -> Had<u16> {
        let mut containers = self.spec.init_containers.iter().chain(&self.spec.containers);
        let sidecar = containers.find(|container| container.name == SIDECAR).ok_or("the pod has no sidecar")?;
        let status = self.status.init_containers.iter().chain(&self.status.containers).find(|it| it["name"] == SIDECAR);
        if let Some(reason) = status.and_then(|status| status["state"]["waiting"]["reason"].as_str()) {
            return Err(format!("the sidecar is not running: {reason}"));
        }
        let words = sidecar.command.iter().chain(&sidecar.args).flat_map(|word| word.splitn(2, '='));
        let flag = words.skip_while(|word| *word != "--metrics-port").nth(1);
        let variable = sidecar.env.iter().find(|variable| variable.name == "REROLL_METRICS_PORT");
        let set = flag.or(variable.map(|variable| variable.value.as_str()));
        match set.and_then(|text| text.parse().ok()).unwrap_or(METRICS_PORT) {
            0 => Err("the sidecar's metrics are off; turn them on with reroll inject --metrics-port".into()),
            _ if self.status.address.is_empty() => Err("the pod has not started".into()),
            port => Ok(port),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Metrics {
    pub stale: bool,
    pub stale_since: Option<Time>,
    pub held: Option<String>,
    /// The watches that have never heard from the API server.
    pub unheard: Vec<String>,
}

impl Metrics {
    pub fn parse(page: &str) -> Had<Self> {
        let samples = || page.lines().filter_map(|line| line.rsplit_once(' '));
        let number = |name: &str| samples().find(|(series, _)| *series == name)?.1.parse::<i64>().ok();
        let labels = |prefix: &str, wanted: &str| -> Vec<String> {
            let matching = samples().filter(|(_, value)| *value == wanted);
            matching.filter_map(|(series, _)| Some(series.strip_prefix(prefix)?.strip_suffix("\"}")?.into())).collect()
        };
        let stale = number("reroll_stale").ok_or("what answers on the metrics port is not reroll")?;
        let since = number("reroll_stale_since_seconds").filter(|seconds| *seconds > 0);
        Ok(Self {
            stale: stale != 0,
            stale_since: since.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok()).map(Time),
            held: labels("reroll_held{reason=\"", "1").pop(),
            unheard: labels("reroll_watch_last_contact_seconds{object=\"", "0"),
        })
    }
}
