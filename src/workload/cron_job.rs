//! The CronJob. It has no pods to replace, so a change gets one Job.
//!
//! To the reconciler, its last run is its one pod: a Job that began after an edit has had that edit.

use serde::{Deserialize, Serialize};

use super::{
    Revision, RolloutVerb, Workload,
    kind::{KindFacts, KindRules, RevisionKind},
};
use crate::model::{
    clock::Time,
    digest::Digest,
    meta::{Annotations, Meta, Owner},
    pod::{Condition, ContainerStatus, Pod, PodStatus},
    stamp::LastChange,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobTemplate {
    spec: JobSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct JobSpec {
    template: Revision,
}

/// On each Job that reroll starts, so that the controller watches only those.
pub const JOB_LABEL: &str = "reroll/job";

/// One of a CronJob's Jobs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Job {
    pub metadata: Meta,
    status: JobStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct JobStatus {
    conditions: Vec<Condition>,
}

impl Job {
    fn met_condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind && condition.status == "True")
    }

    pub fn has_ended(&self) -> bool {
        self.met_condition("Complete").or(self.met_condition("Failed")).is_some()
    }

    /// Such as `job/sync-1 has failed (DeadlineExceeded)`.
    pub fn failure(&self) -> Option<String> {
        Some(format!("job/{} has failed ({})", self.metadata.name, self.met_condition("Failed")?.reason))
    }

    /// The change for which reroll started it.
    pub fn change(&self) -> Option<LastChange> {
        LastChange::of(&self.metadata.annotations)
    }
}

pub(super) struct CronJob;

impl KindRules for CronJob {
    fn facts(&self) -> &'static KindFacts {
        &KindFacts {
            api_version: "batch/v1",
            kind: "CronJob",
            resource: "cronjobs",
            short_name: "cj",
            revision_kind: RevisionKind::ControllerRevision,
            revision_label: "",
            annotation_prefix: "",
            names_its_revision: true,
        }
    }

    /// It has no rollouts, so its status never lags.
    fn normalize(&self, workload: &mut Workload) {
        if let Some(job) = workload.spec.job_template.take() {
            workload.spec.template = job.spec.template;
        }
        workload.status.observed_generation = workload.metadata.generation;
    }

    fn has_made(&self, _workload: &Workload, _pod: &Meta, _origin: Option<Digest>) -> Option<bool> {
        Some(true)
    }

    fn command(&self, workload: &Workload, kubectl: &str, _verb: RolloutVerb) -> String {
        format!("{kubectl} create job NAME --from={}", workload.as_owner().title())
    }
}

impl Workload {
    /// A pod that stands for a CronJob's last run, or for its creation. `stamp` is what reroll's last Job was for. An
    /// edit from before `since` gets no Job.
    ///
    /// It has the CronJob's title as its name, which no real pod can have.
    pub fn last_run(&self, stamp: Option<&Annotations>, since: Option<Time>) -> Pod {
        let annotations = stamp.cloned().unwrap_or_default();
        let by_reroll = LastChange::of(&annotations).map(|change| change.time);
        let began = by_reroll.max(since).max(self.status.last_schedule_time).max(self.metadata.creation_timestamp);
        let began = began.unwrap_or(Time::EPOCH);
        let metadata = Meta {
            name: self.as_owner().title(),
            uid: format!("{} {}", self.metadata.uid, began.0),
            resource_version: self.metadata.resource_version.clone(),
            creation_timestamp: Some(began),
            owner_references: vec![Owner { controller: true, ..self.as_owner() }],
            annotations,
            ..Meta::default()
        };
        let spec = self.template().spec.clone();
        let container_statuses = spec.all_containers().map(|it| ContainerStatus::running(&it.name, began)).collect();
        let status = PodStatus { conditions: vec![Condition::ready()], container_statuses, ..PodStatus::default() };
        Pod { metadata, spec, status }
    }
}
