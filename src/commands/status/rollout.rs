//! Tells a rollout that is failing from one that is only under way, and says in which way it fails. No I/O.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    advice::{PastTemplate, Recovery, template_change, undone_keys},
    objects::{LiveWorkload, WorkloadEvent},
};
use crate::{
    model::{
        clock::Time,
        pod::{Condition, ContainerStatus, Pod, Run},
        stamp::LAST_CHANGE,
        wording::shortened,
    },
    policy::{action::Action, duration},
    workload::{Progress, RevisionKind, WorkloadKind},
};

/// The default of a Deployment's `progressDeadlineSeconds`, and of the sidecar's `--progress-deadline`.
const DEFAULT_DEADLINE: Duration = Duration::from_mins(10);

/// A workload with its pods and Events. Either list is empty if it could not be read.
pub struct LiveRollout<'a> {
    pub workload: &'a LiveWorkload,
    pub pods: &'a [Pod],
    /// Newest first.
    pub events: &'a [WorkloadEvent],
    /// Only for the advice.
    pub templates: &'a [PastTemplate],
    /// A sidecar or the controller has found that the rollout makes no progress.
    pub is_reported_stalled: bool,
    pub now: Time,
}

impl LiveRollout<'_> {
    /// Empty if the rollout is complete, or still has a chance to complete without help.
    pub fn failures(&self) -> Vec<RolloutFailure> {
        let object = &self.workload.object;
        if self.workload.kind.is_none() {
            return self.pod_failures();
        }
        if self.workload.kind == Some(WorkloadKind::CronJob) {
            return Vec::new();
        }
        // Until its controller has seen a change, the workload's status describes the previous rollout.
        if object.status.observed_generation < object.metadata.generation {
            return self.unobserved_change().into_iter().collect();
        }
        let mut failures = self.pod_failures();
        failures.extend(self.creation_failure());
        // Any other failure also stalls the rollout, and says more.
        if failures.is_empty() {
            failures.extend(self.stall());
        }
        failures
    }

    /// A controller that cannot store the new revision, for example because of a quota, never reports the change as seen.
    fn unobserved_change(&self) -> Option<RolloutFailure> {
        let is_overdue = self.now >= self.last_activity()? + self.deadline();
        is_overdue.then(|| RolloutFailure {
            reason: FailureReason::Stalled,
            pods: Vec::new(),
            detail: "the rollout has not begun: Kubernetes has not processed the latest change".to_owned(),
            advice: vec![
                format!("See why: {} describe {}", self.workload.kubectl(), self.workload),
                "Check the namespace's quotas, and that kube-controller-manager is running".to_owned(),
            ],
            tried: self.last_rollout(),
        })
    }

    pub fn has_a_problem(&self, pod: &Pod) -> bool {
        problem_of(pod, self.deadline(), self.now).is_some()
    }

    /// Pods with the same problem share one entry.
    fn pod_failures(&self) -> Vec<RolloutFailure> {
        let (current_revision, deadline) = (self.current_revision(), self.deadline());
        let is_current = |pod: &Pod| {
            self.workload.kind.is_none() || (current_revision.is_some() && pod.revision() == current_revision)
        };
        // The rollout may be the fix for an old pod, unless its new pods fail too.
        let has_a_fix = self.replaces_unhealthy_old_pods()
            && !self.active_pods().any(|pod| is_current(pod) && self.has_a_problem(pod));
        let mut pods: Vec<&Pod> = self.active_pods().filter(|pod| is_current(pod) || !has_a_fix).collect();
        pods.sort_by_key(|pod| !is_current(pod));
        let mut failures: Vec<RolloutFailure> = Vec::new();
        for pod in pods {
            let Some(problem) = problem_of(pod, deadline, self.now) else { continue };
            let name = pod.metadata.name.clone();
            if let Some(same) = failures.iter_mut().find(|failure| failure.detail == problem.detail) {
                same.pods.push(name);
                same.tried = same.tried.max(problem.tried);
            } else {
                let advice =
                    self.advice_for_pod(&name, &problem, is_current(pod) || self.replaces_unhealthy_old_pods());
                failures.push(RolloutFailure {
                    reason: problem.reason,
                    pods: vec![name],
                    detail: problem.detail,
                    advice,
                    tried: problem.tried,
                });
            }
        }
        failures
    }

    fn active_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.is_active())
    }

    /// The revision label of the pods that have the workload's current template.
    fn current_revision(&self) -> Option<&str> {
        let object = &self.workload.object;
        if object.current_revision().is_some() || object.status.updated_replicas == 0 {
            return object.current_revision();
        }
        // The other kinds do not name it in their status, so take it from the newest pod.
        // A pod from before reroll's last rollout is certainly old, however late it was created.
        let last_change = object.template().metadata.annotations.get(LAST_CHANGE);
        let candidates = self.active_pods().filter(|pod| pod.metadata.annotations.get(LAST_CHANGE) == last_change);
        candidates.max_by_key(|pod| pod.metadata.creation_timestamp)?.revision()
    }

    /// If so, a failing pod of an old template needs no help: the rollout under way may be its fix.
    fn replaces_unhealthy_old_pods(&self) -> bool {
        self.workload.updates_by_itself() && !self.workload.object.waits_for_ready_pods()
    }

    /// How long a rollout may make no progress. A kind with no field for it has the deadline of whoever serves it, and
    /// so do evictions.
    fn deadline(&self) -> Duration {
        let own = self.workload.json["spec"]["progressDeadlineSeconds"].as_u64().map(Duration::from_secs);
        let of_the_controller = self.workload.controller().and_then(|it| it.served.progress_deadline);
        let evicts = || of_the_controller.is_some() && self.workload.policy().policy.settings.action == Action::Evict;
        if let Some(deadline) = own.filter(|_| !evicts()).or(of_the_controller) {
            return deadline;
        }
        let spec = &self.workload.object.template().spec;
        let text = spec.sidecar().and_then(|sidecar| sidecar.option("--progress-deadline", "REROLL_PROGRESS_DEADLINE"));
        text.and_then(|text| duration::parse(text).ok()).unwrap_or(DEFAULT_DEADLINE)
    }

    fn creation_failure(&self) -> Option<RolloutFailure> {
        // A terminating pod still counts against a quota, so its replacement is often refused for a while.
        if self.pods.iter().any(|pod| pod.metadata.deletion_timestamp.is_some()) {
            return None;
        }
        let cause = match self.workload.kind?.revision_kind() {
            RevisionKind::ReplicaSet => &self.condition("ReplicaFailure", "True")?.message,
            RevisionKind::ControllerRevision => &self.failed_create_event()?.message,
        };
        Some(RolloutFailure {
            reason: FailureReason::CannotCreate,
            pods: Vec::new(),
            detail: format!("Kubernetes cannot create a pod: {}", shortened(cause, 500)),
            advice: vec!["Fix the cause, such as a quota or an admission rule. Kubernetes keeps trying".to_owned()],
            tried: self.last_rollout(),
        })
    }

    /// A StatefulSet or DaemonSet reports a refused pod only in an Event. It is outdated once a pod has been created.
    fn failed_create_event(&self) -> Option<&WorkloadEvent> {
        let event = self.events.iter().find(|event| event.reason == "FailedCreate")?;
        let newest_pod = self.pods.iter().filter_map(|pod| pod.metadata.creation_timestamp).max();
        (event.last_timestamp > newest_pod && self.has_pods_left_to_create()).then_some(event)
    }

    fn has_pods_left_to_create(&self) -> bool {
        let object = &self.workload.object;
        let some_are_missing = object.status.replicas < object.replicas();
        let some_are_old = object.status.updated_replicas < object.replicas().saturating_sub(object.partition());
        some_are_missing || (some_are_old && self.workload.updates_by_itself())
    }

    fn stall(&self) -> Option<RolloutFailure> {
        let object = &self.workload.object;
        let is_overdue = || {
            let due = self.last_activity().map(|progressed| object.overdue_at(progressed, self.deadline()));
            self.has_pods_left_to_create() && due.is_some_and(|due| self.now >= due)
        };
        if object.progress(self.now) == Progress::Aborted {
            return Some(RolloutFailure {
                reason: FailureReason::Aborted,
                pods: Vec::new(),
                detail: "the canary was aborted, and the stable pods keep serving".to_owned(),
                advice: self.recovery(None),
                tried: self.last_rollout(),
            });
        }
        let is_stalled = self.is_reported_stalled || object.has_stalled(self.now, is_overdue);
        let (updated, ready, wanted) =
            (object.status.updated_replicas, object.status.ready_replicas, object.replicas());
        is_stalled.then(|| RolloutFailure {
            reason: FailureReason::Stalled,
            pods: Vec::new(),
            detail: format!(
                "the rollout has stopped making progress: {updated} of {wanted} pods are updated, {ready} Ready"
            ),
            advice: [
                vec![format!("See why: {} describe {}", self.workload.kubectl(), self.workload)],
                self.recovery(None),
            ]
            .concat(),
            tried: self.last_rollout(),
        })
    }

    /// The last time that the workload or its status was written, or that a pod came or is due to go.
    fn last_activity(&self) -> Option<Time> {
        let managers = self.workload.json["metadata"]["managedFields"].as_array().into_iter().flatten();
        let mut times: Vec<Time> =
            managers.filter_map(|entry: &Value| Time::deserialize(&entry["time"]).ok()).collect();
        for pod in self.pods {
            times.extend(pod.metadata.creation_timestamp);
            times.extend(pod.metadata.deletion_timestamp);
        }
        times.into_iter().max()
    }

    fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        let conditions = &self.workload.object.status.conditions;
        conditions.iter().find(|condition| condition.kind == kind && condition.status == status)
    }

    fn advice_for_pod(&self, pod: &str, problem: &PodProblem<'_>, is_replaced: bool) -> Vec<String> {
        let kubectl = self.workload.kubectl();
        let see_why = match problem.crashed_container {
            Some(container) => format!("See why: {kubectl} logs {pod} -c {container} --previous"),
            None => format!("See why: {kubectl} describe pod {pod}"),
        };
        let fix = if is_replaced {
            self.recovery(Some(pod))
        } else {
            vec![format!(
                "The pod has an older template, and is not being replaced. Delete it: {kubectl} delete pod {pod}"
            )]
        };
        [vec![see_why], fix].concat()
    }

    fn recovery(&self, failing_pod: Option<&str>) -> Vec<String> {
        let current_revision = self.current_revision();
        let ready = self.active_pods().filter(|pod| pod.is_ready());
        let working: Vec<&str> = ready.filter_map(Pod::revision).collect();
        let stays =
            self.workload.kind.is_some() && !self.workload.object.spec.paused && !self.replaces_unhealthy_old_pods();
        let recovery = Recovery {
            workload: self.workload,
            template: template_change(self.templates, &working),
            undone_keys: undone_keys(self.templates, self.workload.object.last_change().as_ref()),
            has_old_pods: working.iter().any(|revision| Some(*revision) != current_revision),
            stuck_pod: failing_pod.filter(|_| stays),
        };
        recovery.steps()
    }

    fn last_rollout(&self) -> Option<Time> {
        self.workload.object.last_change().map(|change| change.time)
    }
}

/// The kubelet's reasons for a container that it has tried and failed to start.
const START_ERRORS: [&str; 7] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureReason {
    /// A container exits again and again.
    Crashing,
    /// The kubelet cannot create or start a container.
    CannotStart,
    /// A pod has not become Ready within the progress deadline.
    NeverReady,
    /// The workload's controller cannot create a pod.
    CannotCreate,
    /// Pods remain to be updated, and nothing has happened within the progress deadline.
    Stalled,
    /// An Argo Rollout has given up its new template.
    Aborted,
    /// A replica failed in its turn to reload, so the others keep the old config.
    ReloadHalted,
    /// The Job that a CronJob got for its last change.
    JobFailed,
}

/// One thing that is wrong with a rollout.
#[derive(Debug, Serialize)]
pub struct RolloutFailure {
    pub reason: FailureReason,
    /// The pods that have this problem. Empty if it is the workload's own.
    pub pods: Vec<String>,
    pub detail: String,
    /// What to do, one step for each entry.
    pub advice: Vec<String>,
    /// When the latest try that failed began, if that is known. An edit after that may be the fix.
    #[serde(skip)]
    pub tried: Option<Time>,
}

/// What is wrong with one pod.
struct PodProblem<'a> {
    reason: FailureReason,
    detail: String,
    /// The container whose log should tell more.
    crashed_container: Option<&'a str>,
    /// The start of the run that crashed, or else the creation of the pod.
    tried: Option<Time>,
}

/// `None` if the pod works, or is still within `deadline` of its creation and has shown no error.
fn problem_of(pod: &Pod, deadline: Duration, now: Time) -> Option<PodProblem<'_>> {
    let created = pod.metadata.creation_timestamp;
    let init_containers = pod.status.init_container_statuses.iter().filter(|container| !has_completed(container));
    for container in init_containers.chain(&pod.status.container_statuses) {
        if let Some(detail) = start_error(container) {
            return Some(PodProblem {
                reason: FailureReason::CannotStart,
                detail,
                crashed_container: None,
                tried: created,
            });
        }
        if container.is_crashing(|recovery| now > recovery) {
            let (detail, crashed_container) = (describe_crash(container), Some(container.name.as_str()));
            let started = container.last_exit().and_then(Run::start);
            return Some(PodProblem {
                reason: FailureReason::Crashing,
                detail,
                crashed_container,
                tried: started.or(created),
            });
        }
    }
    let detail = why_never_ready(pod, deadline, now)?;
    Some(PodProblem { reason: FailureReason::NeverReady, detail, crashed_container: None, tried: created })
}

fn has_completed(init_container: &ContainerStatus) -> bool {
    init_container.state.terminated.as_ref().is_some_and(|exit| exit.exit_code == 0)
}

fn start_error(container: &ContainerStatus) -> Option<String> {
    let waiting = container.state.waiting.as_ref().filter(|waiting| START_ERRORS.contains(&waiting.reason.as_str()))?;
    Some(format!("container {} cannot start: {}: {}", container.name, waiting.reason, shortened(&waiting.message, 300)))
}

fn describe_crash(container: &ContainerStatus) -> String {
    let name = &container.name;
    match container.last_exit() {
        Some(exit) => format!("container {name} keeps exiting, last with code {} ({})", exit.exit_code, exit.reason),
        None => format!("container {name} keeps exiting"),
    }
}

fn why_never_ready(pod: &Pod, deadline: Duration, now: Time) -> Option<String> {
    let due = pod.metadata.creation_timestamp? + deadline;
    let ready = pod.condition("Ready");
    // A pod that turned unready only after the deadline did come up. Its trouble, such as a lost node, is not the rollout's.
    let came_up = ready.is_some_and(|ready| ready.status == "True" || ready.last_transition_time > Some(due));
    if came_up || now < due {
        return None;
    }
    let summary = format!("not Ready within {}s of being created", deadline.as_secs());
    let unscheduled = pod.condition("PodScheduled").filter(|scheduled| scheduled.status == "False");
    Some(match unscheduled.or(ready) {
        Some(cause) if !cause.message.is_empty() => format!("{summary}: {}", shortened(&cause.message, 300)),
        _ => summary,
    })
}
