//! What the cluster said about one workload.

use super::{
    events::Event, gap::Reading, permissions::Permission, pods::LivePod, revisions::PastTemplate, rollout::Rollout,
    workload::LiveWorkload,
};
use crate::{
    decide::{assessment::Stall, status::ConfigStatus},
    model::clock::Time,
};

pub struct WorkloadFacts {
    pub workload: LiveWorkload,
    /// All of the workload's pods, also those that are terminating or have ended.
    pub pods: Reading<Vec<LivePod>>,
    /// For each active pod, its name and what its sidecar or the controller reports.
    pub sidecars: Vec<(String, Reading<ConfigStatus>)>,
    /// The Events about the workload, from reroll and from Kubernetes. The newest comes first.
    pub events: Reading<Vec<Event>>,
    pub missing_permissions: Reading<Vec<Permission>>,
    /// The workload's revisions. They are read only if it is failing, and if the caller may.
    pub templates: Vec<PastTemplate>,
}

impl WorkloadFacts {
    pub fn rollout(&self, now: Time) -> Rollout<'_> {
        Rollout {
            workload: &self.workload,
            pods: self.pods.as_deref().unwrap_or_default(),
            events: self.events.as_deref().unwrap_or_default(),
            templates: &self.templates,
            is_reported_stalled: self.answers().any(|(_, status)| status.stall == Some(Stall::NoProgress)),
            now,
        }
    }

    pub fn pod(&self, name: &str) -> Option<&LivePod> {
        self.pods.iter().flatten().find(|pod| pod.metadata.name == name)
    }

    /// The sidecars that answered, each with the name of its pod.
    pub fn answers(&self) -> impl Iterator<Item = (&str, &ConfigStatus)> {
        self.sidecars.iter().filter_map(|(name, status)| Some((name.as_str(), status.as_ref().ok()?)))
    }
}
