//! The Rollout of Argo Rollouts: its promotion, its gates, its restarts and its `workloadRef`.

use serde::{Deserialize, Serialize};

use super::{
    FAR_FUTURE, RolloutVerb, Workload, WorkloadKind, WorkloadStatus,
    kind::{KindFacts, KindRules, RevisionKind},
};
use crate::model::{clock::Time, digest::Digest, meta::Meta, pod::ROLLOUT_LABEL};

pub(super) struct ArgoRollout;

impl KindRules for ArgoRollout {
    fn facts(&self) -> &'static KindFacts {
        &KindFacts {
            api_version: "argoproj.io/v1alpha1",
            kind: "Rollout",
            resource: "rollouts",
            short_name: "ro",
            revision_kind: RevisionKind::ReplicaSet,
            revision_label: ROLLOUT_LABEL,
            annotation_prefix: "rollout.argoproj.io",
            names_its_revision: true,
        }
    }

    fn has_made(&self, workload: &Workload, pod: &Meta, _origin: Option<Digest>) -> Option<bool> {
        let lacks_its_template = workload.workload_ref_name().is_some() && workload.workload_ref.is_none();
        let is_current = pod.labels.get(ROLLOUT_LABEL) == Some(&workload.status.update_revision);
        (workload.is_observed() && !lacks_its_template).then_some(is_current)
    }

    /// The counts alone do not tell. All pods can be new before the last step, and old ones stay for a scale-down delay.
    fn has_replaced_its_pods(&self, workload: &Workload, now: Time) -> bool {
        let status = &workload.status;
        let is_promoted = !status.stable_revision.is_empty() && status.stable_revision == status.update_revision;
        is_promoted && status.updated_replicas >= workload.replicas() && workload.restart_in_progress(now).is_none()
    }

    /// `kubectl rollout` takes no custom resource, and Argo's own restart has no surge.
    fn command(&self, workload: &Workload, kubectl: &str, verb: RolloutVerb) -> String {
        let name = &workload.metadata.name;
        let patch = |spec: &str| format!(r#"{kubectl} patch rollout/{name} --type=merge -p '{{"spec":{spec}}}'"#);
        let now = r#""'$(date -u +%FT%TZ)'""#;
        match verb {
            RolloutVerb::Resume => patch(r#"{"paused":false}"#),
            RolloutVerb::Restart if let Some(deployment) = &workload.workload_ref => {
                format!("{kubectl} rollout restart deployment/{}", deployment.name)
            }
            RolloutVerb::Restart if workload.spec.workload_ref.is_some() => patch(&format!(r#"{{"restartAt":{now}}}"#)),
            RolloutVerb::Restart => patch(&format!(
                r#"{{"template":{{"metadata":{{"annotations":{{"kubectl.kubernetes.io/restartedAt":{now}}}}}}}}}"#
            )),
            // kubectl takes no flag before the name of a plugin.
            RolloutVerb::UndoTo(revision) => {
                let flags = kubectl.strip_prefix("kubectl").unwrap_or_default();
                format!("kubectl argo rollouts undo {name} --to-revision={revision}{flags}")
            }
        }
    }
}

/// The name of the Rollout that the pod's ReplicaSet is named after.
pub fn rollout_of(pod: &Meta) -> Option<&str> {
    WorkloadKind::Rollout.replica_set_stem(pod)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PauseCondition {
    reason: String,
}

/// Of either strategy. A background analysis runs beside the steps, and so holds nothing up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Checks {
    #[serde(rename = "currentStepAnalysisRunStatus")]
    step: Option<AnalysisRun>,
    #[serde(rename = "prePromotionAnalysisRunStatus")]
    before_promotion: Option<AnalysisRun>,
    #[serde(rename = "postPromotionAnalysisRunStatus")]
    after_promotion: Option<AnalysisRun>,
    #[serde(rename = "currentExperiment")]
    experiment: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct AnalysisRun {
    name: String,
    status: String,
}

impl WorkloadStatus {
    pub(super) fn is_at_a_gate(&self) -> bool {
        self.is_paused() || self.canary.are_running() || self.blue_green.are_running()
    }

    /// In a pause step, or after an inconclusive analysis.
    pub fn is_paused(&self) -> bool {
        !self.pause_conditions.is_empty()
    }
}

impl Checks {
    fn are_running(&self) -> bool {
        let mut runs = [&self.step, &self.before_promotion, &self.after_promotion].into_iter().flatten();
        !self.experiment.is_empty() || runs.any(|run| ["", "Pending", "Running"].contains(&run.status.as_str()))
    }
}

/// Only a Rollout has these.
impl Workload {
    /// The name of the Deployment that its `workloadRef` names.
    pub fn workload_ref_name(&self) -> Option<&str> {
        self.spec.workload_ref.as_ref().filter(|it| it.kind == WorkloadKind::Deployment.kind()).map(|it| &*it.name)
    }

    /// False if its `workloadRef` names a ReplicaSet or a `PodTemplate`. reroll has no right to those.
    pub fn has_a_template_to_patch(&self) -> bool {
        self.spec.workload_ref.is_none() || self.workload_ref_name().is_some()
    }

    /// The object that a patch of its template goes to.
    pub fn template_holder(&self) -> (WorkloadKind, &Meta) {
        self.workload_ref.as_ref().map_or((self.kind, &self.metadata), |it| (WorkloadKind::Deployment, it))
    }

    /// Takes the Deployment's template, and those of its annotations that this workload lacks.
    pub fn take_template_from(&mut self, mut deployment: Self) {
        deployment.metadata.annotations.append(&mut self.metadata.annotations);
        self.metadata.annotations = std::mem::take(&mut deployment.metadata.annotations);
        (self.spec.template, self.is_undone) = (deployment.spec.template, deployment.is_undone);
        self.workload_ref = Some(Box::new(deployment.metadata));
    }

    /// Its `restartAt`, unless that is planned for later.
    pub fn last_restart(&self, now: Time) -> Option<Time> {
        self.spec.restart_at.filter(|time| *time <= now + FAR_FUTURE)
    }

    /// The same, until Argo says that it is done with it.
    pub fn restart_in_progress(&self, now: Time) -> Option<Time> {
        self.last_restart(now).filter(|time| self.status.restarted_at < Some(*time))
    }
}
