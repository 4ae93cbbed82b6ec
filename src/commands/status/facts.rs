//! What the cluster said about one workload.

use super::{events::Event, metrics::SidecarMetrics, permissions::Permission, pods::LivePod, workload::LiveWorkload};
use crate::commands::cluster::Answer;

pub struct WorkloadFacts {
    pub workload: LiveWorkload,
    /// All of the workload's pods, also those that are terminating or have ended.
    pub pods: Answer<Vec<LivePod>>,
    /// For each active pod, its name and what its sidecar reports.
    pub sidecars: Vec<(String, Answer<SidecarMetrics>)>,
    /// The Events about the workload, from reroll and from Kubernetes.
    pub events: Answer<Vec<Event>>,
    pub missing_permissions: Answer<Vec<Permission>>,
}
