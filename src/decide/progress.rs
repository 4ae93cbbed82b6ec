//! Whether a rollout that this pod waits for, or came from, is getting anywhere.

use std::time::Duration;

use super::{
    World,
    explain::Names,
    input::Seen,
    rule::Standing,
    step::{ROLLOUT_LENGTH, Step},
};
use crate::model::{
    clock::Time,
    digest::Digest,
    last_change::LastChange,
    notice::{Notice, Reason},
    objects::{pod::Pod, workload::WorkloadKind},
};

/// How long a StatefulSet may leave an unready pod of an old template alone before that counts as stuck.
const STUCK: Duration = Duration::from_secs(15);

pub struct Progress {
    deadline: Duration,
    /// The template and the counts of updated and of ready pods, and since when they have been so.
    last: Option<((Digest, u32, u32), Time)>,
    was_ready: bool,
}

impl Progress {
    pub fn new(deadline: Duration) -> Self {
        Self { deadline, last: None, was_ready: false }
    }
}

impl World {
    pub(super) fn watch_progress(&mut self, pod: &Pod, standing: Standing, step: &mut Step, now: Time) {
        let Some(Seen { kind, workload, .. }) = &self.seen else { return };
        let (template, status) = (workload.spec.template.digest, &workload.status);
        let state = (template, status.updated_replicas, status.ready_replicas);
        let still_since = self.progress.last.filter(|(last, _)| *last == state).map_or(now, |(_, since)| since);
        self.progress.last = Some((state, still_since));
        self.progress.was_ready |= pod.is_ready();

        let inherited = LastChange::of(&pod.metadata.annotations).map(|change| change.time);
        let latest = LastChange::of(&workload.template().metadata.annotations).map(|change| change.time);
        let is_old = standing == Standing::Old;
        let ours = if is_old {
            latest > inherited
        } else {
            !self.progress.was_ready && inherited.is_some_and(|time| pod.created() <= time + ROLLOUT_LENGTH)
        };
        let waiting = is_old && step.hold == Some(super::rule::Hold::OldTemplate);
        if !(ours || waiting) || workload.spec.paused {
            return;
        }
        let Names { workload: name, kubectl, pod: pod_name } = self.names(pod);
        let strategy = &workload.spec.strategy;
        let partition = strategy.rolling_update.as_ref().map_or(0, |rolling| rolling.partition);
        let ordinal = pod_name.rsplit('-').next().and_then(|ordinal| ordinal.parse::<u32>().ok());
        let mut tell = |reason, tag: &str, message: String| {
            step.notices.push(Notice::new(reason, format!("{tag} {template}"), &message));
        };
        if is_old && strategy.kind == "OnDelete" {
            if waiting {
                tell(
                    Reason::RolloutBlocked,
                    "on delete",
                    format!(
                        "{name} updates OnDelete, so its pods keep the old config. Delete each in turn, beginning with: {kubectl} delete pod {pod_name}"
                    ),
                );
            }
        } else if is_old && ordinal.is_some_and(|ordinal| ordinal < partition) {
            if waiting {
                let patch = r#"'{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}'"#;
                tell(
                    Reason::RolloutBlocked,
                    "partition",
                    format!(
                        "{name} has partition {partition}, so the pods below it keep the old config. To go on: {kubectl} patch {name} -p {patch}"
                    ),
                );
            }
        } else if is_old && *kind == WorkloadKind::StatefulSet && !pod.is_ready() {
            if step.is_due(still_since + STUCK, now) {
                let message = format!(
                    "{name} replaces no pod while {pod_name} is not Ready. To go on: {kubectl} delete pod {pod_name}"
                );
                step.notices.push(Notice::new(Reason::RolloutBlocked, format!("{pod_name} {template}"), &message));
            }
        } else {
            let stalled = if *kind == WorkloadKind::Deployment {
                status.observed_generation >= workload.metadata.generation
                    && status.conditions.iter().any(|condition| condition.reason == "ProgressDeadlineExceeded")
            } else {
                step.is_due(still_since + self.progress.deadline, now)
            };
            if stalled {
                let (updated, ready, wanted) = (status.updated_replicas, status.ready_replicas, workload.replicas());
                let message = format!(
                    "The rollout of {name} has stopped making progress: {updated} of {wanted} pods are updated and {ready} are Ready. \
                     See why with: {kubectl} get pods. Mend the config, or go back with: {kubectl} rollout undo {name}"
                );
                step.notices.push(Notice::new(Reason::RolloutFailed, template, &message));
            }
        }
    }
}
