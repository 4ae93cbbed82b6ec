//! What the cluster said about one workload.

use super::{
    answer::Answer, events::Event, metrics::SidecarMetrics, permissions::Permission, pods::LivePod,
    workload::LiveWorkload,
};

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
