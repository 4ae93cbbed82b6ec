//! The ways in which a rollout fails, and how to recognise those that show in a single pod. No I/O.

use std::time::Duration;

use serde::Serialize;

use super::pods::LivePod;
use crate::model::{
    clock::Time,
    objects::pod::{ContainerStatus, Run},
    wording::shortened,
};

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
    /// A replica failed in its turn to reload, so the others keep the old config.
    ReloadHalted,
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
pub struct PodProblem<'a> {
    pub reason: FailureReason,
    pub detail: String,
    /// The container whose log should tell more.
    pub crashed_container: Option<&'a str>,
    /// The start of the run that crashed, or else the creation of the pod.
    pub tried: Option<Time>,
}

/// `None` if the pod works, or is still within `deadline` of its creation and has shown no error.
pub fn problem_of(pod: &LivePod, deadline: Duration, now: Time) -> Option<PodProblem<'_>> {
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

fn why_never_ready(pod: &LivePod, deadline: Duration, now: Time) -> Option<String> {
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
