//! The kinds of workload, and what each must say about itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    RolloutVerb, Workload,
    argo_rollout::ArgoRollout,
    built_in::{DaemonSet, Deployment, StatefulSet},
    cron_job::CronJob,
};
use crate::model::{
    clock::Time,
    digest::Digest,
    meta::{Meta, Owner},
    source::is_object_name,
};

/// The longest name that Kubernetes allows for a ReplicaSet.
const LONGEST_NAME: usize = 253;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WorkloadKind {
    #[default]
    Deployment,
    StatefulSet,
    DaemonSet,
    /// Of Argo Rollouts. A cluster need not have this kind.
    Rollout,
    /// It has no pods of its own. A change gets a Job.
    CronJob,
}

/// The objects in which a workload keeps its templates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RevisionKind {
    ReplicaSet,
    ControllerRevision,
}

impl RevisionKind {
    pub fn kind(self) -> &'static str {
        match self {
            Self::ReplicaSet => "ReplicaSet",
            Self::ControllerRevision => "ControllerRevision",
        }
    }

    pub fn resource(self) -> &'static str {
        match self {
            Self::ReplicaSet => "replicasets",
            Self::ControllerRevision => "controllerrevisions",
        }
    }
}

pub(super) struct KindFacts {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub resource: &'static str,
    /// As kubectl takes it.
    pub short_name: &'static str,
    pub revision_kind: RevisionKind,
    /// The label that ties a pod to its template.
    pub revision_label: &'static str,
    /// What comes before `/revision` in the annotation that numbers a ReplicaSet.
    pub annotation_prefix: &'static str,
    /// Whether its status has that label's value for the current template.
    pub names_its_revision: bool,
}

/// What differs between the kinds. [`Workload`] documents each question.
pub(super) trait KindRules {
    fn facts(&self) -> &'static KindFacts;

    /// Moves what the kind keeps in fields of its own to where the other kinds have it.
    fn normalize(&self, _workload: &mut Workload) {}

    /// The name of the object that keeps the pod's template, if the pod is this kind's and that object must be read.
    fn origin_of(&self, _pod: &Meta, _controller: &Owner) -> Option<String> {
        None
    }

    fn has_made(&self, workload: &Workload, pod: &Meta, origin: Option<Digest>) -> Option<bool>;

    fn has_replaced_its_pods(&self, workload: &Workload, _now: Time) -> bool {
        workload.old_pods() <= workload.partition()
    }

    fn waits_for_ready_pods(&self, _workload: &Workload) -> bool {
        false
    }

    fn command(&self, workload: &Workload, kubectl: &str, verb: RolloutVerb) -> String {
        let name = workload.as_owner().title();
        match verb {
            RolloutVerb::Resume => format!("{kubectl} rollout resume {name}"),
            RolloutVerb::Restart => format!("{kubectl} rollout restart {name}"),
            RolloutVerb::UndoTo(revision) => format!("{kubectl} rollout undo {name} --to-revision={revision}"),
        }
    }
}

impl WorkloadKind {
    pub const BUILT_IN: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];
    pub const ALL: [Self; 5] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet, Self::Rollout, Self::CronJob];

    pub(super) fn rules(self) -> &'static dyn KindRules {
        match self {
            Self::Deployment => &Deployment,
            Self::StatefulSet => &StatefulSet,
            Self::DaemonSet => &DaemonSet,
            Self::Rollout => &ArgoRollout,
            Self::CronJob => &CronJob,
        }
    }

    /// `None` for whatever reroll cannot roll, such as a Job or another API group's StatefulSet.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.api_version() == api_version && known.kind() == kind)
    }

    /// Takes each of kubectl's spellings.
    pub fn spelt(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        Self::ALL.into_iter().find(|kind| {
            let name = text.strip_suffix(&format!(".{}", kind.group())).unwrap_or(&text);
            [&kind.to_string(), kind.resource(), kind.rules().facts().short_name].contains(&name)
        })
    }

    pub fn api_version(self) -> &'static str {
        self.rules().facts().api_version
    }

    pub fn group(self) -> &'static str {
        self.api_version().split('/').next().unwrap_or_default()
    }

    pub fn kind(self) -> &'static str {
        self.rules().facts().kind
    }

    pub fn resource(self) -> &'static str {
        self.rules().facts().resource
    }

    /// False if a cluster may lack it, or the controller the right to read it.
    pub fn is_always_served(self) -> bool {
        Self::BUILT_IN.contains(&self)
    }

    /// The workload of this kind with that metadata, as what an Event or a Lease refers to.
    pub fn owner(self, Meta { name, uid, .. }: &Meta) -> Owner {
        let (api_version, kind) = (self.api_version().into(), self.kind().into());
        Owner { api_version, kind, name: name.clone(), uid: uid.clone(), controller: false }
    }

    pub fn revision_kind(self) -> RevisionKind {
        self.rules().facts().revision_kind
    }

    /// The annotation of that name on one of its ReplicaSets, such as `revision`.
    pub fn revision_annotation<'a>(self, replica_set: &'a Meta, name: &str) -> Option<&'a String> {
        replica_set.annotations.get(&format!("{}/{name}", self.rules().facts().annotation_prefix))
    }

    /// The resource that the sidecar must `get` to learn which template its pod was made from.
    pub fn origin_resource(self) -> Option<&'static str> {
        (!self.rules().facts().names_its_revision).then(|| self.revision_kind().resource())
    }

    /// A ReplicaSet's name is its workload's, cut to fit, and then the hash in its pods' label. This is the first part.
    pub fn replica_set_stem(self, pod: &Meta) -> Option<&str> {
        let replica_set = pod.controller().filter(|owner| owner.is_a_replica_set())?;
        replica_set.name.strip_suffix(pod.labels.get(self.rules().facts().revision_label)?)?.strip_suffix('-')
    }

    pub(super) fn names_the_replica_set(self, workload: &str, pod: &Meta) -> bool {
        let is_cut = pod.controller().is_some_and(|owner| owner.name.len() == LONGEST_NAME);
        self.replica_set_stem(pod).is_some_and(|stem| stem == workload || (is_cut && workload.starts_with(stem)))
    }
}

/// As kubectl spells it.
impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.resource().trim_end_matches('s'))
    }
}

/// A workload in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkloadName {
    pub kind: WorkloadKind,
    pub name: String,
}

impl WorkloadName {
    /// `None` if reroll cannot roll that owner.
    pub fn of(owner: &Owner) -> Option<Self> {
        Some(Self { kind: WorkloadKind::of(&owner.api_version, &owner.kind)?, name: owner.name.clone() })
    }
}

/// The object that holds the template that a pod was made from.
#[derive(Clone, Debug, PartialEq)]
pub struct OriginName {
    pub kind: RevisionKind,
    pub name: String,
}

impl OriginName {
    /// `None` if the workload's own status tells which pods are current, or reroll cannot roll the pod's owner.
    pub fn of(pod: &Meta) -> Option<Self> {
        let controller = pod.controller().filter(|owner| owner.api_version == "apps/v1")?;
        WorkloadKind::ALL
            .into_iter()
            .find_map(|kind| Some(Self { kind: kind.revision_kind(), name: kind.rules().origin_of(pod, controller)? }))
    }
}

/// The revision that a pod is made from, as its labels and its owner show it.
#[derive(Clone, Debug, PartialEq)]
pub struct PodRevision {
    pub workload: WorkloadName,
    pub origin: OriginName,
    pub label: String,
}

impl PodRevision {
    /// `None` unless the pod is a Deployment's, a StatefulSet's, a DaemonSet's or a Rollout's.
    pub fn of(pod: &Meta) -> Option<Self> {
        let owner = pod.controller()?;
        let by_replica_set = |kind: WorkloadKind| Some((kind, kind.replica_set_stem(pod)?));
        let (kind, name) = by_replica_set(WorkloadKind::Rollout)
            .or_else(|| by_replica_set(WorkloadKind::Deployment))
            .or_else(|| Some((WorkloadKind::of(&owner.api_version, &owner.kind)?, &owner.name)))?;
        let label = pod.labels.get(kind.rules().facts().revision_label)?.clone();
        let origin = match kind {
            WorkloadKind::StatefulSet => label.clone(),
            WorkloadKind::CronJob => return None,
            _ => format!("{name}-{label}"),
        };
        // Whoever creates a pod can write any text there, and the names go into URLs.
        (is_object_name(name) && is_object_name(&origin)).then(|| Self {
            workload: WorkloadName { kind, name: name.to_owned() },
            origin: OriginName { kind: kind.revision_kind(), name: origin },
            label,
        })
    }
}
