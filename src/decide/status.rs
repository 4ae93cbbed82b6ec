//! How one pod stands with its config. The metrics, `reroll status` and `--wait` are views of this.
//!
//! It is served to whoever can reach the metrics port, so it names sources, and never a key.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{assessment::Stall, hold::Hold};
use crate::model::{clock::Time, source::Source};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigStatus {
    /// Of the sidecar or the controller.
    pub version: String,
    /// False until the pod, its settings and all its sources have been read.
    pub is_assessed: bool,
    pub stale_since: Option<Time>,
    /// The most important reason for which a change waits.
    pub hold: Option<Hold>,
    /// When that hold ends by itself, if that is known.
    pub held_until: Option<Time>,
    /// Set if a restart would go wrong, whatever else holds the change.
    pub fault: Option<Hold>,
    pub doubt: Option<Doubt>,
    pub stall: Option<Stall>,
    /// The rollout cannot be started, or has stopped, because of a fault.
    pub rollout_failed: bool,
    /// How often a reload or a patch has failed for the live config.
    pub failed_tries: u32,
    pub last_reload: Option<Time>,
    /// Whether some replica has failed in its turn to reload. `None` if they take no turns.
    pub reloads_halted: Option<bool>,
    /// Whether some workload has failed in its turn in the group. `None` without a group.
    pub group_halted: Option<bool>,
    /// Each object that is watched, such as `pod` or `secret/tls`.
    pub objects: BTreeMap<String, ObjectStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectStatus {
    /// The last resourceVersion that was reconciled.
    pub version: Option<i64>,
    /// When its watch last heard from the API server.
    pub heard: Option<Time>,
    /// It is a source that cannot be read, for a reason that does not pass by itself.
    pub is_refused: bool,
}

/// Why a pod that is not known to be stale may still lack the live config. A restart may not be needed, or may not help.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Doubt {
    /// The source was edited after a container's start, and before reroll served the workload.
    EditedUnserved { source: Source, edited: Time },
    /// The pod was started for a source that had been immutable, and nothing shows which content it got.
    KubeletCache { source: Source },
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EditedUnserved { source, edited } => write!(
                f,
                "{source} was edited at {edited}, before reroll served the workload, and the pod may have started \
                 before that. To be sure, run reroll restart"
            ),
            Self::KubeletCache { source } => write!(
                f,
                "{source} was immutable, so the kubelet's cache may have given the pod its old content. To be sure, \
                 give the source a new name"
            ),
        }
    }
}

impl ConfigStatus {
    /// The ConfigMaps and Secrets that are watched.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        // A bare word such as `pod` would be read as the name of a ConfigMap.
        let with_a_kind = self.objects.keys().filter(|object| object.contains('/'));
        with_a_kind.filter_map(|object| object.parse::<Source>().ok()).filter(|source| !source.is_path())
    }

    pub fn reconciled_version(&self, object: &str) -> Option<i64> {
        self.objects.get(object)?.version
    }
}
