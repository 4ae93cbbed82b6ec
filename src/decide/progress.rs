//! Whether a rollout that this pod waits for, or came from, is getting anywhere.

use std::time::Duration;

use super::{
    alarm::Alarm,
    assessment::{Assessment, Stall},
    rollouts,
    rule::{Hold, PodStanding},
};
use crate::model::{
    clock::Time,
    digest::Digest,
    last_change::LastChange,
    objects::{
        pod::{ContainerStatus, Pod},
        workload::{Workload, WorkloadKind},
    },
};

/// How long a StatefulSet may leave an unready pod of an old template alone before that counts as stuck.
const STUCK: Duration = Duration::from_secs(15);

/// For mounting volumes, pulling images and running init containers.
const FIRST_START: Duration = Duration::from_mins(2);

/// Remembers since when the workload's counts have stood still.
pub struct RolloutProgress {
    /// How long a StatefulSet or DaemonSet may stand still. The other kinds have a deadline of their own.
    pub deadline: Duration,
    last: Option<(ReplicaCounts, Time)>,
    pub was_ready: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct ReplicaCounts {
    template: Digest,
    updated: u32,
    ready: u32,
}

impl RolloutProgress {
    pub fn new(deadline: Duration) -> Self {
        Self { deadline, last: None, was_ready: false }
    }

    pub fn has_never_worked(&mut self, pod: &Pod) -> bool {
        self.was_ready |= pod.has_been_ready();
        !self.was_ready || crashing_from_the_start(pod).next().is_some()
    }

    pub fn check(
        &mut self,
        pod: &Pod,
        (kind, workload): (WorkloadKind, &Workload),
        assessment: &Assessment,
        alarm: &mut Alarm,
    ) -> Option<Stall> {
        let still_since = self.note_counts(workload, alarm.now);
        if is_crashing_after_our_rollout(pod, workload, assessment, alarm) {
            return Some(Stall::Crashing);
        }

        let is_old = assessment.standing == PodStanding::Old;
        let is_waiting = is_old && assessment.decision.is_held_by(Hold::OldTemplate);
        if workload.spec.paused || !(is_waiting || self.is_in_our_rollout(pod, workload, is_old)) {
            return None;
        }
        if is_old && workload.leaves_behind(&pod.metadata.name) {
            let stall =
                if workload.updates_on_delete() { Stall::OnDelete } else { Stall::Partition(workload.partition()) };
            return is_waiting.then_some(stall);
        }
        if is_old && kind == WorkloadKind::StatefulSet && !pod.is_ready() {
            return alarm.is_due(still_since + STUCK).then_some(Stall::UnreadyPod);
        }
        let has_stalled = workload.has_stalled(kind, || alarm.is_due(workload.overdue_at(still_since, self.deadline)));
        has_stalled.then_some(Stall::NoProgress)
    }

    /// Since when the workload's counts have been what they were at the last check.
    pub fn still_since(&self) -> Option<Time> {
        self.last.map(|(_, since)| since)
    }

    /// Returns since when the counts have been what they are now.
    fn note_counts(&mut self, workload: &Workload, now: Time) -> Time {
        let status = &workload.status;
        let counts = ReplicaCounts {
            template: workload.spec.template.digest,
            updated: status.updated_replicas,
            ready: status.ready_replicas,
        };
        let since = match self.last {
            Some((last, since)) if last == counts => since,
            _ => now,
        };
        self.last = Some((counts, since));
        since
    }

    /// Whether a rollout by reroll has yet to replace this pod, or has created it and it has not been Ready yet.
    fn is_in_our_rollout(&self, pod: &Pod, workload: &Workload, is_old: bool) -> bool {
        if is_old {
            let latest = LastChange::of(&workload.template().metadata.annotations).map(|change| change.time);
            latest > rollouts::inherited(pod)
        } else {
            !self.was_ready && rollouts::creator(pod).is_some()
        }
    }
}

/// The containers whose crashes fill the whole life of the pod. One that worked for a long time first is not among them.
fn crashing_from_the_start(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let admitted = pod.status.start_time.unwrap_or(pod.created());
    pod.crashed_containers().filter(move |status| {
        let last_exit = status.last_exit().and_then(|run| run.finished_at);
        last_exit <= Some(admitted + FIRST_START + status.longest_crash_loop())
    })
}

fn is_crashing_after_our_rollout(pod: &Pod, workload: &Workload, assessment: &Assessment, alarm: &mut Alarm) -> bool {
    let Some(rollout) = rollouts::creator(pod).filter(|_| assessment.standing == PodStanding::Current) else {
        return false;
    };
    // A later change of the template, such as a new image, carries the rollout's annotations along.
    let is_someone_elses = rollout.base.is_some_and(|base| base.template != workload.spec.template.unstamped);
    !is_someone_elses
        && crashing_from_the_start(pod).any(|status| status.is_crashing(|recovery| alarm.is_due(recovery)))
}
