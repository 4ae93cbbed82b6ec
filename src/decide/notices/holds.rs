//! Notices that say why a change waits, and how to go on.

use std::{collections::BTreeSet, time::Duration};

use super::{changes, dependency, names::Names};
use crate::{
    decide::{
        alarm::Alarm,
        assessment::Assessment,
        pending::Pending,
        rule::{Held, Hold},
    },
    model::{
        notice::{Notice, Reason},
        source::Source,
    },
    policy::{
        annotations::{ACTION, MIN_INTERVAL, SUSPEND, WINDOW},
        dependency::Dependency,
    },
};

/// Well past the time in which the kubelet refreshes a volume.
const FILES_OVERDUE: Duration = Duration::from_mins(3);

pub const LOOP_ADVICE: &str = "If the application writes this itself, name it in reroll/ignore. If the value flips, \
    stop one of its writers. A new value from kubectl or a deploy tool does not wait.";

/// A change that waits.
pub struct HeldChange<'a> {
    pub assessment: &'a Assessment,
    pub pending: &'a Pending,
    pub debounce: Duration,
    /// Sources that were immutable at some time.
    pub immutable: &'a BTreeSet<Source>,
    pub dependency: Option<&'a Dependency>,
    pub names: &'a Names,
}

impl HeldChange<'_> {
    /// `None` if the hold passes by itself, or its cause has a notice of its own.
    pub fn explain(&self, held: Held, alarm: &mut Alarm) -> Option<Notice> {
        let notice = match held.hold {
            Hold::Unrollable => self.unrollable(),
            Hold::Immutable => {
                let source = self.assessment.work.undelivered.as_ref()?;
                let is_certain = self.immutable.contains(source) || alarm.is_due(self.pending.edited + FILES_OVERDUE);
                is_certain.then(|| self.kubelet_cache(source))?
            }
            other => {
                let (reason, advice) = self.advice(held, alarm)?;
                let occurrence = match held.until.filter(|_| other == Hold::RestartLoop) {
                    // A value that flips is a new change many times during one wait.
                    Some(until) => until.to_string(),
                    None => format!("{other:?} {} {}", self.assessment.tries, self.pending.occurrence),
                };
                let changes = changes::describe(&self.assessment.work.changes, &self.assessment.work.authors);
                Notice::new(reason, occurrence, &format!("{changes}. {advice}"))
            }
        };
        Some(Notice { hold: Some(held.hold.name()), ..notice })
    }

    fn advice(&self, Held { hold, until }: Held, alarm: &mut Alarm) -> Option<(Reason, String)> {
        let Names { workload, kubectl, .. } = self.names;
        let until = until.map(|until| until.to_string()).unwrap_or_default();
        Some(match hold {
            Hold::MinInterval => (Reason::ChangeDeferred, format!("Held until {until}, by {MIN_INTERVAL}.")),
            Hold::Window => (Reason::ChangeDeferred, format!("Held until {until}, when {WINDOW} opens.")),
            Hold::Suspended => (Reason::ChangeDeferred, format!("Held until {SUSPEND} is removed.")),
            Hold::Report => (Reason::ChangeDetected, "Nothing is restarted, since the action is report.".to_owned()),
            Hold::RestartLoop => {
                let advice = format!(
                    "This would be rollout {} in quick succession, so it waits until {until}. \
                     {LOOP_ADVICE}",
                    self.assessment.streak.count
                );
                (Reason::RestartLoop, advice)
            }
            Hold::Undone => {
                let advice = format!(
                    "The rollout for it was undone, so the pods still run the old config. reroll tries again at {until}. \
                     Revert the config. Or, if it is not at fault, roll now with: {kubectl} rollout restart {workload}"
                );
                (Reason::RolloutBlocked, advice)
            }
            Hold::Paused => {
                (Reason::RolloutBlocked, format!("{workload} is paused. To go on: {kubectl} rollout resume {workload}"))
            }
            Hold::Aborted => {
                let advice = format!(
                    "The canary of {workload} was aborted, so the stable pods keep the old config. If reroll began \
                     that canary, a further edit begins another. If not, retry or undo it, and the change follows."
                );
                (Reason::RolloutBlocked, advice)
            }
            Hold::Capacity => {
                let advice = "Held until another rollout ends, by the controller's --max-rollouts.";
                (Reason::ChangeDeferred, advice.to_owned())
            }
            Hold::Dependency => {
                let (awaited, since) = (self.assessment.awaited.as_ref()?, self.pending.edited + self.debounce);
                dependency::advice(self.dependency?, awaited, self.names, since, alarm)?
            }
            Hold::Files if alarm.is_due(self.pending.edited + self.debounce + FILES_OVERDUE) => {
                let advice = "The kubelet has not updated the mounted files. If the source is or was immutable, \
                    only a new name and new pods get its new content.";
                (Reason::ReloadFailed, advice.to_owned())
            }
            _ => return None,
        })
    }

    fn unrollable(&self) -> Notice {
        let message = format!(
            "{}. reroll cannot roll {}: it rolls only Deployments, StatefulSets, DaemonSets and Argo Rollouts. \
             Replace the pod, or set {ACTION}: to signal or http for the sidecar, or to evict for the controller. \
             A pod of a Job, or with no owner, is never evicted.",
            changes::describe(&self.assessment.work.changes, &self.assessment.work.authors),
            self.names.workload
        );
        Notice::new(Reason::RolloutBlocked, "unrollable", &message)
    }

    pub fn kubelet_cache(&self, source: &Source) -> Notice {
        let Names { workload, kubectl, .. } = self.names;
        let message = format!(
            "New pods may not get what {source} holds now. After an immutable source is recreated, the kubelet's cache \
             serves the old content until no pod on that node uses it. Give the source a new name, or stop all its pods \
             at once, as with: {kubectl} scale {workload} --replicas=0"
        );
        Notice::new(Reason::RolloutBlocked, format!("cache {}", self.pending.checksum), &message)
    }
}
