//! The workloads that reroll can roll, as one type. No I/O.
//!
//! [`Workload`] has the fields of all kinds, and answers the same questions for each: what is its template, does it own
//! this pod, and how far has its rollout got? Where the kinds differ, it asks the file of its kind.

mod argo_rollout;
mod built_in;
mod cron_job;
mod kind;
mod template;
#[cfg(test)]
mod tests;
mod undo;

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub use self::{
    argo_rollout::rollout_of,
    cron_job::{JOB_LABEL, Job},
    kind::{OriginName, PodRevision, RevisionKind, WorkloadKind, WorkloadName},
    template::{Origin, Revision},
    undo::TemplateWriters,
};
use crate::model::{
    clock::Time,
    digest::{Digest, Hasher},
    meta::{Meta, Owner, leniently, or_default},
    pod::{Condition, Template},
    stamp::LastChange,
};

/// A time further ahead than this is no rollout that has begun. It is a plan, or was not written by a working clock.
pub const FAR_FUTURE: Duration = Duration::from_mins(1);

/// How far a workload's rollout has got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Its controller has not seen the latest spec, so the status is about an earlier one.
    Unobserved,
    /// All pods that the strategy replaces have the current template, and are available.
    Complete,
    /// A Rollout has given up its current template, and runs the stable one.
    Aborted,
    Paused,
    /// Its own controller says that the progress deadline has passed.
    Stalled,
    /// A Rollout waits in a pause step or for an analysis. That is no fault, and has no deadline.
    AtAGate,
    Progressing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_field_names, reason = "`workloadRef` is the name that a Rollout uses")]
pub struct Workload {
    /// The items of a list do not have it, so whoever reads a workload [sets](Self::of_kind) it.
    #[serde(skip)]
    pub kind: WorkloadKind,
    pub metadata: Meta,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
    /// The Deployment that `spec.workload_ref` names, once its template has been [taken](Self::take_template_from).
    #[serde(skip)]
    pub workload_ref: Option<Box<Meta>>,
    /// Its template was last written by an undo. Only a controller that pins [finds that out](TemplateWriters).
    #[serde(rename = "isUndone")]
    pub is_undone: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub replicas: Option<u32>,
    pub paused: bool,
    pub min_ready_seconds: u32,
    #[serde(alias = "updateStrategy")]
    pub strategy: Strategy,
    #[serde(deserialize_with = "or_default")]
    pub template: Revision,
    pub ordinals: Ordinals,
    pub pod_management_policy: String,
    /// A Rollout can take its template from another object.
    pub workload_ref: Option<WorkloadRef>,
    /// A Rollout restarts each pod that was created before this time.
    pub restart_at: Option<Time>,
    /// Of a CronJob, until it is [taken](Workload::of_kind) as the `template`.
    pub job_template: Option<Box<cron_job::JobTemplate>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadRef {
    pub kind: String,
    pub name: String,
}

/// How a StatefulSet numbers its pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: String,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RollingUpdate {
    pub partition: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    #[serde(deserialize_with = "generation")]
    pub observed_generation: i64,
    /// Of the Deployment that a Rollout's `workloadRef` names.
    #[serde(deserialize_with = "generation")]
    pub workload_observed_generation: i64,
    /// A Rollout has given up its current template, and runs the stable one.
    pub abort: bool,
    /// The latest `restartAt` that a Rollout has carried out.
    pub restarted_at: Option<Time>,
    #[serde(alias = "currentPodHash")]
    pub update_revision: String,
    /// The revision that a Rollout has promoted.
    #[serde(rename = "stableRS")]
    pub stable_revision: String,
    /// These three show a Rollout waiting by design.
    #[serde(deserialize_with = "or_default")]
    pause_conditions: Vec<argo_rollout::PauseCondition>,
    #[serde(deserialize_with = "or_default")]
    canary: argo_rollout::Checks,
    #[serde(deserialize_with = "or_default")]
    blue_green: argo_rollout::Checks,
    pub last_schedule_time: Option<Time>,
    pub collision_count: u32,
    /// Old and new pods together.
    #[serde(alias = "currentNumberScheduled")]
    pub replicas: u32,
    #[serde(alias = "updatedNumberScheduled")]
    pub updated_replicas: u32,
    #[serde(alias = "numberReady")]
    pub ready_replicas: u32,
    /// Those that have been Ready for `minReadySeconds`.
    #[serde(alias = "numberAvailable")]
    pub available_replicas: u32,
    pub desired_number_scheduled: u32,
    pub conditions: Vec<Condition>,
}

/// A Rollout writes its generations as text.
fn generation<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    leniently(input, |input| {
        let value = Value::deserialize(input)?;
        Ok(value.as_i64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_default())
    })
}

impl Workload {
    #[must_use]
    pub fn of_kind(mut self, kind: WorkloadKind) -> Self {
        self.kind = kind;
        kind.rules().normalize(&mut self);
        self
    }

    /// As what an Event or a Lease refers to.
    pub fn as_owner(&self) -> Owner {
        self.kind.owner(&self.metadata)
    }

    pub fn template(&self) -> &Template {
        &self.spec.template.template
    }

    /// The rollout by reroll that the template comes from.
    pub fn last_change(&self) -> Option<LastChange> {
        LastChange::of(&self.template().metadata.annotations)
    }

    /// The same, if the pod is from before it.
    pub fn change_after(&self, pod: &Meta) -> Option<LastChange> {
        let inherited = LastChange::of(&pod.annotations).map(|change| change.time);
        self.last_change().filter(|change| Some(change.time) > inherited)
    }

    /// It goes by names and labels, so the caller needs no permission to read ReplicaSets.
    pub fn owns(&self, pod: &Meta) -> bool {
        let Some(owner) = pod.controller() else { return false };
        if self.kind.revision_kind() != RevisionKind::ReplicaSet {
            return owner.uid == self.metadata.uid;
        }
        self.kind.names_the_replica_set(&self.metadata.name, pod) && pod.namespace == self.metadata.namespace
    }

    /// Whether the pod was made from the current template. `None` if that cannot be told now.
    ///
    /// `origin` is the digest of the template in the pod's [`Origin`], if that has been found.
    pub fn has_made(&self, pod: &Meta, origin: Option<Digest>) -> Option<bool> {
        self.kind.rules().has_made(self, pod, origin)
    }

    /// The revision label of its up-to-date pods, for the kinds whose status names it.
    pub fn current_revision(&self) -> Option<&str> {
        self.kind.origin_resource().is_none().then_some(&self.status.update_revision)
    }

    /// Flagger makes a primary from the user's workload, and updates it only after a canary.
    pub fn flagger_canary(&self) -> Option<&Owner> {
        let mut owners = self.metadata.owner_references.iter();
        owners.find(|owner| owner.kind == "Canary" && owner.api_version.starts_with("flagger.app/"))
    }

    /// Changes with each rollout, also with one that leaves the template as it is.
    pub fn rollout_mark(&self) -> Digest {
        let template = self.spec.template.digest;
        self.spec.restart_at.map_or(template, |time| Hasher::default().add(template).add(time.to_string()).finish())
    }

    pub fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(self.status.desired_number_scheduled)
    }

    /// How many pods have an earlier template.
    pub fn old_pods(&self) -> u32 {
        self.status.replicas.max(self.status.desired_number_scheduled).saturating_sub(self.status.updated_replicas)
    }

    pub fn updates_on_delete(&self) -> bool {
        self.spec.strategy.kind == "OnDelete"
    }

    /// Whether the strategy never replaces this pod by itself.
    pub fn leaves_behind(&self, pod: &str) -> bool {
        self.updates_on_delete() || self.is_below_the_partition(pod)
    }

    /// False if its controller leaves the pods of an old template alone until someone acts.
    pub fn updates_by_itself(&self) -> bool {
        !self.spec.paused && !self.updates_on_delete() && !self.status.abort
    }

    /// Whether its controller replaces no pod while one is not Ready.
    pub fn waits_for_ready_pods(&self) -> bool {
        self.kind.rules().waits_for_ready_pods(self)
    }

    /// Whether the status is about the spec as it is now.
    pub fn is_observed(&self) -> bool {
        let referred_generation = self.workload_ref.as_ref().map_or(0, |deployment| deployment.generation);
        self.status.observed_generation >= self.metadata.generation
            && self.status.workload_observed_generation >= referred_generation
    }

    /// Whether its controller has seen the spec, and has replaced all the pods that it is going to.
    pub fn is_updated(&self, now: Time) -> bool {
        self.is_observed() && self.kind.rules().has_replaced_its_pods(self, now)
    }

    pub fn is_available(&self) -> bool {
        self.status.available_replicas >= self.replicas()
    }

    pub fn progress(&self, now: Time) -> Progress {
        if !self.is_observed() {
            Progress::Unobserved
        } else if self.is_updated(now) && self.is_available() {
            Progress::Complete
        } else if self.status.abort {
            Progress::Aborted
        } else if self.spec.paused {
            Progress::Paused
        } else if self.status.conditions.iter().any(Condition::is_past_the_deadline) {
            Progress::Stalled
        } else if self.status.is_at_a_gate() {
            Progress::AtAGate
        } else {
            Progress::Progressing
        }
    }

    pub fn is_complete(&self, now: Time) -> bool {
        self.progress(now) == Progress::Complete
    }

    /// When a rollout that last moved at `progressed` is overdue. A pod that sits out `minReadySeconds` is not late.
    pub fn overdue_at(&self, progressed: Time, deadline: Duration) -> Time {
        progressed + Duration::from_secs(self.spec.min_ready_seconds.into()) + deadline
    }

    /// A kind with ReplicaSets has a deadline of its own. The others are stalled once they are overdue.
    pub fn has_stalled(&self, now: Time, is_overdue: impl FnOnce() -> bool) -> bool {
        match self.kind.revision_kind() {
            RevisionKind::ReplicaSet => self.progress(now) == Progress::Stalled,
            RevisionKind::ControllerRevision => is_overdue(),
        }
    }

    /// The command with which a person does that. `kubectl` names the namespace.
    pub fn command(&self, kubectl: &str, verb: RolloutVerb) -> String {
        self.kind.rules().command(self, kubectl, verb)
    }
}

/// What a message can advise a person to do to a workload.
#[derive(Clone, Copy)]
pub enum RolloutVerb {
    Resume,
    Restart,
    UndoTo(u64),
}
