//! The kinds of workload that reroll can roll.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::meta::{Meta, Owner};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    /// Of Argo Rollouts. A cluster need not have this kind.
    Rollout,
}

impl WorkloadKind {
    pub const BUILT_IN: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];
    pub const ALL: [Self; 4] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet, Self::Rollout];

    /// `None` for whatever reroll cannot roll, such as a Job or another API group's StatefulSet.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.api_version() == api_version && known.kind() == kind)
    }

    pub fn api_version(self) -> &'static str {
        if self == Self::Rollout { "argoproj.io/v1alpha1" } else { "apps/v1" }
    }

    pub fn group(self) -> &'static str {
        self.api_version().split('/').next().unwrap_or_default()
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::Rollout => "Rollout",
        }
    }

    pub fn resource(self) -> &'static str {
        match self {
            Self::Deployment => "deployments",
            Self::StatefulSet => "statefulsets",
            Self::DaemonSet => "daemonsets",
            Self::Rollout => "rollouts",
        }
    }

    /// The workload of this kind with that metadata, as what an Event or a Lease refers to.
    pub fn owner(self, Meta { name, uid, .. }: &Meta) -> Owner {
        let (api_version, kind) = (self.api_version().into(), self.kind().into());
        Owner { api_version, kind, name: name.clone(), uid: uid.clone(), controller: false }
    }

    /// Whether it makes its pods through one ReplicaSet for each template.
    pub fn has_replica_sets(self) -> bool {
        matches!(self, Self::Deployment | Self::Rollout)
    }

    /// The resource that the sidecar must `get` to learn which template its pod was made from.
    pub fn revision_resource(self) -> Option<&'static str> {
        match self {
            Self::Deployment => Some("replicasets"),
            Self::StatefulSet | Self::Rollout => None,
            Self::DaemonSet => Some("controllerrevisions"),
        }
    }
}

/// As kubectl spells it.
impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.resource().trim_end_matches('s'))
    }
}
