//! The status of a pod and its containers, and what it shows of a crash loop.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{backoff::doubled, clock::Time};

/// After a run of this length the kubelet resets its back-off, so the next exit is not part of a crash loop.
const STABLE_RUN: Duration = Duration::from_mins(10);
/// How much longer than its last run a container must live before it counts as recovered.
const RECOVERY_MARGIN: Duration = Duration::from_secs(10);
/// This many crashes are a loop.
const CRASH_LOOP: u32 = 2;
/// The kubelet's first and longest wait before it starts a container again.
const BACK_OFF: (Duration, Duration) = (Duration::from_secs(10), Duration::from_mins(5));
/// How much longer than the back-off the kubelet may take to start a container again.
const RESTART_LAG: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    #[serde(rename = "podIP")]
    pub address: String,
    /// When the kubelet took the pod on, by the node's clock.
    pub start_time: Option<Time>,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Time>,
}

impl Condition {
    /// Of a Deployment or an Argo Rollout.
    pub fn is_past_the_deadline(&self) -> bool {
        self.reason == "ProgressDeadlineExceeded"
    }

    pub fn ready() -> Self {
        Self { kind: "Ready".into(), status: "True".into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub state: ContainerState,
    pub last_state: ContainerState,
    pub restart_count: u32,
}

impl ContainerStatus {
    pub fn running(name: &str, started: Time) -> Self {
        let running = Some(Run { started_at: Some(started), ..Run::default() });
        Self {
            name: name.to_owned(),
            state: ContainerState { running, ..ContainerState::default() },
            ..Self::default()
        }
    }

    /// The current run and the one before, as far as there are any.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        [&self.state.running, &self.state.terminated, &self.last_state.terminated].into_iter().flatten()
    }

    /// The latest run that has ended.
    pub fn last_exit(&self) -> Option<&Run> {
        self.state.terminated.as_ref().or(self.last_state.terminated.as_ref())
    }

    /// How often it has exited, if its last run was too short to count as stable. Otherwise 0.
    pub fn crashes(&self) -> u32 {
        let has_crashed = self.last_exit().is_some_and(|run| run.length() < STABLE_RUN);
        if has_crashed { self.restart_count.saturating_add(self.state.running.is_none().into()) } else { 0 }
    }

    /// A single exit does not count, because many programs succeed on their second try.
    pub fn has_crashed(&self) -> bool {
        self.crashes() >= CRASH_LOOP
    }

    /// A container with no probe is Ready between its crashes, so it is crashing until it has outlived its last run.
    pub fn is_crashing(&self, has_come: impl FnOnce(Time) -> bool) -> bool {
        let recovery = || Some(self.state.running.as_ref()?.started_at? + self.last_exit()?.length() + RECOVERY_MARGIN);
        self.has_crashed() && !recovery().is_some_and(has_come)
    }

    /// The longest time that its crashes can have taken, if they came one after another.
    pub fn longest_crash_loop(&self) -> Duration {
        let (first, longest) = BACK_OFF;
        let (crashes, run) = (self.crashes(), self.last_exit().map(Run::length).unwrap_or_default());
        let doubling = crashes.min(5);
        let back_offs = doubled(first, doubling, Duration::MAX) + longest.saturating_mul(crashes - doubling);
        back_offs.saturating_add((run + RESTART_LAG).saturating_mul(crashes))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub running: Option<Run>,
    pub terminated: Option<Run>,
    pub waiting: Option<Waiting>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub exit_code: i32,
    pub reason: String,
    /// The kubelet announced that it would not start the container again before this. Only the controller notes it.
    pub backed_off_until: Option<Time>,
}

impl Run {
    /// A container that could not be started has the epoch as its start, so its end stands in.
    pub fn start(&self) -> Option<Time> {
        self.started_at.filter(|time| *time > Time::EPOCH).or(self.finished_at)
    }

    fn length(&self) -> Duration {
        self.finished_at.zip(self.start()).map(|(end, start)| end.since(start)).unwrap_or_default()
    }
}
