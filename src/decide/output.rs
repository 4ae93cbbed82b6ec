//! What one step gives: the orders to carry out, how each can end, and when the next step is needed.

use std::{fmt, time::Duration};

use super::{
    assessment::{Assessment, Stall},
    hold::Hold,
    input::Access,
    restart_loop::Edit,
    turns::record::LeaseWrite,
    work::ReloadReceiver,
};
use crate::{
    model::{
        clock::Time,
        digest::Digest,
        meta::{Annotations, Meta},
        notice::{Notice, Reason},
        source::Source,
        stamp::{CHECKSUM, LAST_CHANGE},
    },
    policy::{action::Reload, containers::Reach},
    workload::{Workload, WorkloadKind, WorkloadName},
};

/// What one reconcile of a workload gives.
#[derive(Debug, Default)]
pub struct Step {
    /// For each pod, in the order in which they were given.
    pub pods: Vec<PodOutcome>,
    pub orders: Vec<Order>,
    /// All that holds now. The same notice comes again at each step for as long as it does.
    pub notices: Vec<Notice>,
    /// Commands that failed as they had before. That counts in the metrics, and needs no second notice.
    pub failed_again: Vec<Reason>,
    /// When to step again if nothing is observed before.
    pub wake: Option<Time>,
}

impl Step {
    /// Whether the baseline of each pod is taken, so that the application may start.
    pub fn is_settled(&self) -> bool {
        self.pods.iter().all(|pod| pod.assessment.is_some())
    }

    pub fn assessments(&self) -> impl Iterator<Item = &Assessment> {
        self.pods.iter().filter_map(|pod| pod.assessment.as_ref())
    }

    /// Since when some pod has been stale.
    pub fn stale_since(&self) -> Option<Time> {
        self.pods.iter().filter_map(|pod| pod.stale_since).min()
    }

    /// The most important reason for which a change waits.
    pub fn hold(&self) -> Option<Hold> {
        let holds = self.assessments().filter_map(Assessment::held).map(|held| held.hold);
        holds.min_by_key(|hold| *hold == Hold::OldTemplate)
    }

    /// Whether the workload's rollout cannot be started, or has stopped, because of a fault.
    pub fn rollout_has_failed(&self) -> bool {
        self.assessments().any(|assessment| assessment.stall == Some(Stall::UnreadyPod))
            || self.notices.iter().any(|notice| notice.reason == Reason::RolloutFailed)
    }
}

/// What one step found of one pod.
#[derive(Debug, Default)]
pub struct PodOutcome {
    /// `None` until the pod, its settings and all its sources have been read.
    pub assessment: Option<Assessment>,
    pub stale_since: Option<Time>,
}

/// A command, and what must still be true when it is carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub command: Command,
    pub preconditions: Vec<Precondition>,
    /// The containers that a signal must not reach, since they have an action of their own or need no reload.
    pub spares: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Roll(Patch),
    Revert(Reversal),
    /// Evict the pod, if it still has this UID.
    Evict {
        pod: String,
        uid: String,
    },
    Reload(ReloadReceiver, Reload),
    /// Touch the pod's own annotations with this value, so that the kubelet refreshes its volumes.
    Sync(String),
    /// Find out in which containers the process of this name runs.
    Locate(String),
    WriteLease(LeaseWrite),
}

/// Names a command across its tries. Each job has at most one try under way, and fails or succeeds by itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Roll,
    Revert,
    Evict(String),
    Reload(ReloadReceiver),
    Sync,
    Locate,
    WriteLease(String),
}

impl Command {
    pub fn job(&self) -> Job {
        match self {
            Self::Roll(_) => Job::Roll,
            Self::Revert(_) => Job::Revert,
            Self::Evict { pod, .. } => Job::Evict(pod.clone()),
            Self::Reload(receiver, _) => Job::Reload(receiver.clone()),
            Self::Sync(_) => Job::Sync,
            Self::Locate(_) => Job::Locate,
            Self::WriteLease(write) => Job::WriteLease(write.lease.clone()),
        }
    }
}

/// Something that a decision rests on. A watch can fall behind without a sign, so it is read once more before acting.
#[derive(Clone, Debug, PartialEq)]
pub enum Precondition {
    /// The workload's settings have this digest.
    Settings(WorkloadName, Digest),
    /// The source has this resource version.
    Version(Source, String),
    /// The pod of this name is not terminating, and still has the controller with this UID.
    Controller { pod: String, uid: String },
    /// The pod has this resource version.
    PodVersion { pod: String, version: String },
    /// The workload has this resource version.
    WorkloadVersion(WorkloadName, String),
    /// The holder with this UID has a turn on the Lease.
    Turn { lease: String, holder: String },
}

/// The two annotations that start a rollout, and the spec that they are meant for.
#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    pub kind: WorkloadKind,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// Whether the template has an annotations map to add to.
    pub annotated: bool,
    pub checksum: String,
    pub last_change: String,
    /// Set to restart a Rollout's pods with this `restartAt`, and leave its template as it is.
    pub restart_at: Option<Time>,
    /// Set to leave a CronJob as it is, and put the annotations on a new Job.
    pub job: Option<NewJob>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewJob {
    pub name: String,
    /// Any Job that was created later has the change already.
    pub edited: Time,
}

impl Patch {
    pub fn annotations(&self) -> Annotations {
        [(CHECKSUM.to_owned(), self.checksum.clone()), (LAST_CHANGE.to_owned(), self.last_change.clone())].into()
    }
}

/// Says that a pod is due to be evicted. Only the controller, which sees the other pods too, knows when.
#[derive(Clone, Debug)]
pub struct EvictionPermit {
    pub edit: Edit,
    /// What changed, in words.
    pub changes: String,
    pub preconditions: Vec<Precondition>,
}

/// Puts reroll's two annotations back to what they were, so that the template is an earlier one again.
#[derive(Clone, Debug, PartialEq)]
pub struct Reversal {
    pub workload: WorkloadName,
    pub uid: String,
    pub generation: i64,
    /// Those that differ, each with its earlier value. `None` removes it.
    pub annotations: Vec<(&'static str, Option<String>)>,
    /// Set for a rollback, which is for this failure and not for an edit.
    pub failure: Option<String>,
}

impl Reversal {
    /// To the template that has these annotations. `None` if it is that one already.
    pub fn to(earlier: &Annotations, workload: &Workload) -> Option<Self> {
        let present = &workload.template().metadata.annotations;
        let differing = [CHECKSUM, LAST_CHANGE].into_iter().filter(|name| earlier.get(*name) != present.get(*name));
        let annotations: Vec<_> = differing.map(|name| (name, earlier.get(name).cloned())).collect();
        let (kind, Meta { name, uid, generation, .. }) = workload.template_holder();
        (!annotations.is_empty()).then(|| Self {
            workload: WorkloadName { kind, name: name.clone() },
            uid: uid.clone(),
            generation: *generation,
            annotations,
            failure: None,
        })
    }
}

/// On success: the containers that a signal reached, or in which a process was found.
pub type Outcome = Result<Reach, Failure>;

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// What the decision rested on has changed, most often by another replica's patch.
    Outdated,
    /// An [`Precondition`] could not be checked, so nothing was done.
    Unconfirmed(String),
    Denied(Access),
    /// The other side answered, and said no.
    Refused(String),
    /// Nothing answered, or it asked for patience: then with the time to wait.
    Unanswered(String, Option<Duration>),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outdated => f.write_str("it has changed meanwhile"),
            Self::Denied(Access { verbs, resource, .. }) => write!(f, "forbidden; allow {verbs} on {resource}"),
            Self::Unconfirmed(cause) | Self::Refused(cause) | Self::Unanswered(cause, _) => f.write_str(cause),
        }
    }
}

impl Failure {
    /// How long the other side asked to be left alone.
    pub fn asked_wait(&self) -> Duration {
        if let Self::Unanswered(_, Some(wait)) = self { *wait } else { Duration::ZERO }
    }
}

/// Collects the earliest time at which a decision changes by itself.
pub struct Alarm {
    pub now: Time,
    pub wake: Option<Time>,
}

impl Alarm {
    pub fn new(now: Time) -> Self {
        Self { now, wake: None }
    }

    pub fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    /// Whether `time` has come. If not, asks for another step at that time.
    pub fn is_due(&mut self, time: Time) -> bool {
        if self.now < time {
            self.wake_by(time);
        }
        self.now >= time
    }
}
