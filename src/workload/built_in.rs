//! Kubernetes' own kinds of workload.

use super::{
    Workload,
    kind::{KindFacts, KindRules, RevisionKind},
    rollout_of,
};
use crate::model::{
    digest::Digest,
    meta::{Meta, Owner},
    pod::{REVISION_LABEL, TEMPLATE_LABEL},
};

pub(super) struct Deployment;

impl KindRules for Deployment {
    fn facts(&self) -> &'static KindFacts {
        &KindFacts {
            api_version: "apps/v1",
            kind: "Deployment",
            resource: "deployments",
            short_name: "deploy",
            revision_kind: RevisionKind::ReplicaSet,
            revision_label: TEMPLATE_LABEL,
            annotation_prefix: "deployment.kubernetes.io",
            names_its_revision: false,
        }
    }

    /// Only a Deployment's ReplicaSets give their pods its label, unless a Rollout's template has copied it.
    fn origin_of(&self, pod: &Meta, controller: &Owner) -> Option<String> {
        let is_ours = controller.is_a_replica_set() && pod.labels.contains_key(TEMPLATE_LABEL);
        (is_ours && rollout_of(pod).is_none()).then(|| controller.name.clone())
    }

    fn has_made(&self, workload: &Workload, _pod: &Meta, origin: Option<Digest>) -> Option<bool> {
        Some(origin? == workload.spec.template.digest)
    }
}

pub(super) struct StatefulSet;

impl KindRules for StatefulSet {
    fn facts(&self) -> &'static KindFacts {
        &KindFacts {
            api_version: "apps/v1",
            kind: "StatefulSet",
            resource: "statefulsets",
            short_name: "sts",
            revision_kind: RevisionKind::ControllerRevision,
            revision_label: REVISION_LABEL,
            annotation_prefix: "",
            names_its_revision: true,
        }
    }

    fn has_made(&self, workload: &Workload, pod: &Meta, _origin: Option<Digest>) -> Option<bool> {
        workload.is_observed().then(|| pod.labels.get(REVISION_LABEL) == Some(&workload.status.update_revision))
    }

    fn waits_for_ready_pods(&self, workload: &Workload) -> bool {
        workload.spec.pod_management_policy != "Parallel"
    }
}

/// Only a StatefulSet has a partition.
impl Workload {
    /// How many pods a rollout leaves out.
    pub fn partition(&self) -> u32 {
        self.spec.strategy.rolling_update.as_ref().map_or(0, |rolling| rolling.partition)
    }

    /// Whether the pod is one of those. The partition counts pods from the first ordinal, which need not be 0.
    pub fn is_below_the_partition(&self, pod: &str) -> bool {
        let ordinal = pod.rsplit('-').next().and_then(|ordinal| ordinal.parse::<u32>().ok());
        ordinal.and_then(|it| it.checked_sub(self.spec.ordinals.start)).is_some_and(|index| index < self.partition())
    }
}

pub(super) struct DaemonSet;

impl KindRules for DaemonSet {
    fn facts(&self) -> &'static KindFacts {
        &KindFacts {
            api_version: "apps/v1",
            kind: "DaemonSet",
            resource: "daemonsets",
            short_name: "ds",
            revision_kind: RevisionKind::ControllerRevision,
            revision_label: REVISION_LABEL,
            annotation_prefix: "",
            names_its_revision: false,
        }
    }

    fn origin_of(&self, pod: &Meta, controller: &Owner) -> Option<String> {
        let hash = pod.labels.get(REVISION_LABEL).filter(|_| controller.kind == self.facts().kind)?;
        Some(format!("{}-{hash}", controller.name))
    }

    /// A DaemonSet that adopts pods keeps their ControllerRevision under its old name, where it cannot be found.
    fn has_made(&self, workload: &Workload, _pod: &Meta, origin: Option<Digest>) -> Option<bool> {
        let all_are_updated = workload.is_observed() && workload.status.updated_replicas >= workload.replicas();
        origin.map(|origin| origin == workload.spec.template.digest).or(all_are_updated.then_some(true))
    }
}
