//! Whether the server that shares a password with the pod still runs with the old one.

use std::collections::BTreeSet;

use super::baseline::timeline::Timeline;
use crate::{
    model::{
        clock::Time,
        key_names::KeyNames,
        objects::{Meta, pod::Pod},
        source::Source,
    },
    policy::uses::{self, Use},
};

/// One of the server's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct DependencyPod {
    /// What to restart, such as `deployment/redis`, or `pod/redis` if no workload would replace it.
    pub workload: String,
    /// Whether it has a sidecar, which will probably restart it.
    pub has_sidecar: bool,
    created: Time,
    /// How each running container takes the source, and when it started.
    readers: Vec<(Use, Time)>,
}

/// Why a restart waits for the server.
#[derive(Clone, Debug, PartialEq)]
pub enum Awaited {
    /// Its pods have not been listed yet.
    Unknown,
    /// These workloads have pods that started before the change.
    Behind { workloads: BTreeSet<String>, restart_themselves: bool },
}

impl DependencyPod {
    /// `None` if the pod is on its way out, or no container of it runs with `source`.
    pub fn of(pod: &Pod, source: &Source) -> Option<Self> {
        let is_running = pod.starts().any(|(container, _)| !pod.spec.runs_once(container));
        let with_its_start = |by: Use| {
            let (_, started) = pod.starts().find(|(container, _)| *container == by.container)?;
            Some((by, started))
        };
        let uses = uses::find(&pod.spec).into_iter().filter(|by| by.source == *source);
        let readers: Vec<_> = uses.filter_map(with_its_start).collect();
        (is_running && !readers.is_empty() && pod.metadata.deletion_timestamp.is_none()).then(|| Self {
            workload: workload_of(&pod.metadata),
            has_sidecar: pod.spec.sidecar().is_some(),
            created: pod.created(),
            readers,
        })
    }

    /// The times of the creation and of the edit are by the same clock, so that comparison goes first.
    fn is_behind(&self, keys: &KeyNames, changed: Time) -> bool {
        let takes_a_key = |by: &Use| keys.is_empty() || keys.iter().any(|key| by.covers(key));
        self.created < changed && self.readers.iter().any(|(by, started)| *started < changed && takes_a_key(by))
    }
}

fn workload_of(pod: &Meta) -> String {
    let hash = pod.labels.get("pod-template-hash");
    match pod.controller().map(|owner| (owner.kind.as_str(), owner.name.as_str())) {
        Some(("ReplicaSet", name)) if let Some(name) = hash.and_then(|hash| name.strip_suffix(&format!("-{hash}"))) => {
            format!("deployment/{name}")
        }
        Some((kind @ ("StatefulSet" | "DaemonSet"), name)) => format!("{}/{name}", kind.to_lowercase()),
        _ => format!("pod/{}", pod.name),
    }
}

/// `None` if a restart may go ahead. `keys` are those that changed, and `pods` is `None` until they are listed.
pub fn awaited(pods: Option<&[DependencyPod]>, timeline: &Timeline, keys: &KeyNames) -> Option<Awaited> {
    let Some(pods) = pods else { return Some(Awaited::Unknown) };
    let changed = timeline.last_change_of(keys);
    let behind: Vec<&DependencyPod> = pods.iter().filter(|pod| pod.is_behind(keys, changed)).collect();
    (!behind.is_empty()).then(|| Awaited::Behind {
        workloads: behind.iter().map(|pod| pod.workload.clone()).collect(),
        restart_themselves: behind.iter().all(|pod| pod.has_sidecar),
    })
}
