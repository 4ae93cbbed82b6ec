//! Notices that say why a change waits or a rollout does not go on, and how to go on.

use std::{collections::BTreeSet, time::Duration};

use super::{Names, change_of_a_rollout, config, describe_work};
use crate::{
    decide::{
        assessment::{Assessment, Stall},
        hold::{Held, Hold},
        input::Access,
        memory::Pending,
        output::{Alarm, Failure},
        preflight::Awaited,
        turns::TurnView,
    },
    model::{
        clock::Time,
        notice::{Notice, Reason},
        source::Source,
        stamp::{CHECKSUM, LastChange},
    },
    policy::{
        annotations::{ACTION, GROUP, MAX_PARALLEL, MIN_INTERVAL, PIN, RELEASE_TIMEOUT, WINDOW},
        defaults::Suspension,
        profile::Dependency,
    },
    workload::{Workload, WorkloadKind},
};

/// Well past the time in which the kubelet refreshes a volume.
const FILES_OVERDUE: Duration = Duration::from_mins(3);

const LOOP_ADVICE: &str = "If the application writes this itself, name it in reroll/ignore. If the value flips, \
    stop one of its writers. A new value from kubectl or a deploy tool does not wait.";

/// A change that waits.
pub struct HeldChange<'a> {
    pub assessment: &'a Assessment,
    pub pending: &'a Pending,
    pub debounce: Duration,
    pub pause_period: Duration,
    /// Sources that were immutable at some time.
    pub immutable: &'a BTreeSet<Source>,
    pub dependency: Option<&'a Dependency>,
    pub names: &'a Names,
    pub is_a_cron_job: bool,
    pub suspension: Option<&'a Suspension>,
}

impl HeldChange<'_> {
    /// `None` if the hold passes by itself, or its cause has a notice of its own.
    pub fn explain(&self, held: Held, alarm: &mut Alarm) -> Option<Notice> {
        let notice = match held.hold {
            Hold::Unrollable if self.is_a_cron_job => self.without_a_job(),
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
                    None if other == Hold::Suspended => format!("{advice} {}", self.pending.occurrence),
                    None => format!("{other:?} {} {}", self.assessment.tries, self.pending.occurrence),
                };
                let changes = describe_work(&self.assessment.work);
                Notice::new(reason, occurrence, &format!("{changes}. {advice}"))
            }
        };
        Some(Notice { hold: Some(held.hold.name()), ..notice })
    }

    fn advice(&self, Held { hold, until }: Held, alarm: &mut Alarm) -> Option<(Reason, String)> {
        let Names { workload, restart, resume, .. } = self.names;
        let until = until.map(|until| until.to_string()).unwrap_or_default();
        Some(match hold {
            Hold::Debounce if self.pause_period > self.debounce => {
                let end = self.pending.since + self.pause_period;
                (!alarm.is_due(end))
                    .then(|| (Reason::ChangeDeferred, format!("Held until {end}, by its pause-period.")))?
            }
            Hold::MinInterval => (Reason::ChangeDeferred, format!("Held until {until}, by {MIN_INTERVAL}.")),
            Hold::Window => (Reason::ChangeDeferred, format!("Held until {until}, when {WINDOW} opens.")),
            Hold::Suspended => (Reason::ChangeDeferred, format!("Held {}.", self.suspension?)),
            Hold::Report => (Reason::ChangeDetected, "Nothing is restarted, since the action is report.".to_owned()),
            Hold::RestartLoop => {
                let advice =
                    format!("It follows other rollouts in quick succession, so it waits until {until}. {LOOP_ADVICE}");
                (Reason::RestartLoop, advice)
            }
            Hold::Undone => {
                let advice = format!(
                    "The rollout for it was undone, so the pods still run the old config. reroll tries again at {until}. \
                     If an operator owns the pod template, set {ACTION}: evict, which the controller carries out. If \
                     the config is at fault, revert it. Otherwise, roll now with: {restart}"
                );
                (Reason::RolloutBlocked, advice)
            }
            Hold::RolledBack => {
                let advice = format!(
                    "The pods failed on it, and were rolled back. Held until the next edit. To try it again: {restart}"
                );
                (Reason::ChangeDeferred, advice)
            }
            Hold::TakenBack => {
                let advice = format!(
                    "An undo took it back with the pod template. Held until the next edit. To deliver it: {restart}. \
                     If a tool removes reroll's annotations from the template, set {PIN}: \"false\"."
                );
                (Reason::RolloutBlocked, advice)
            }
            Hold::Paused => (Reason::RolloutBlocked, format!("{workload} is paused. To go on: {resume}")),
            Hold::Aborted => {
                let advice = format!(
                    "The canary of {workload} was aborted, so the stable pods keep the old config. If reroll began \
                     that canary, a further edit begins another. If not, retry or undo it, and the change follows."
                );
                (Reason::RolloutBlocked, advice)
            }
            Hold::Release => {
                let advice = format!(
                    "That source is a hook of a release, which should restart the pods itself. Held until it has, and \
                     at most until {until}, by {RELEASE_TIMEOUT}."
                );
                (Reason::ChangeDeferred, advice)
            }
            Hold::Flagger => {
                let advice = format!(
                    "{workload} is a primary of Flagger, so reroll does not roll it. Flagger delivers the change \
                     through a canary, unless its config tracking is off for that source."
                );
                (Reason::ChangeDetected, advice)
            }
            Hold::Capacity => {
                let advice = "Held until another rollout ends, by the controller's --max-rollouts.";
                (Reason::ChangeDeferred, advice.to_owned())
            }
            Hold::Dependency => {
                let (awaited, since) = (self.assessment.awaited.as_ref()?, self.pending.edited + self.debounce);
                dependency_advice(self.dependency?, awaited, self.names, since, alarm)?
            }
            Hold::Files if alarm.is_due(self.pending.edited + self.debounce + FILES_OVERDUE) => {
                let advice = "The kubelet has not updated the mounted files. If the source is or was immutable, \
                    only a new name and new pods get its new content.";
                (Reason::ReloadFailed, advice.to_owned())
            }
            _ => return None,
        })
    }

    fn without_a_job(&self) -> Notice {
        let (changes, by_hand) = (describe_work(&self.assessment.work), &self.names.restart);
        let message = format!("{changes}. The controller may not create Jobs. To start one now: {by_hand}");
        Notice::new(Reason::ChangeDetected, self.pending.occurrence, &message)
    }

    fn unrollable(&self) -> Notice {
        let message = format!(
            "{}. reroll cannot roll {}: it rolls only Deployments, StatefulSets, DaemonSets and Argo Rollouts. \
             Replace the pod, or set {ACTION}: to signal or http for the sidecar, or to evict for the controller. \
             A pod of a Job, or with no owner, is never evicted.",
            describe_work(&self.assessment.work),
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

/// A list of pods that has not come by then is failing.
const LIST_OVERDUE: Duration = Duration::from_secs(30);

/// For a restart that waits for a server to get the new password. `since` is when the hold began.
fn dependency_advice(
    Dependency { title, .. }: &Dependency,
    awaited: &Awaited,
    names: &Names,
    since: Time,
    alarm: &mut Alarm,
) -> Option<(Reason, String)> {
    let Names { kubectl, restart, .. } = names;
    let by_hand = format!("If {title} has it already, restart by hand: {restart}");
    let Awaited::Behind { workloads, restart_themselves } = awaited else {
        let advice = format!("Held, since the pods of {title} cannot be listed to see if they have the new password.");
        return alarm.is_due(since + LIST_OVERDUE).then(|| (Reason::RolloutBlocked, format!("{advice} {by_hand}")));
    };
    let restart = |name: &String| {
        let verb = if name.starts_with("pod/") { "delete" } else { "rollout restart" };
        format!("{kubectl} {verb} {name}")
    };
    let commands = workloads.iter().take(3).map(restart).collect::<Vec<_>>().join("; ");
    let (reason, what_to_do) = if *restart_themselves {
        (Reason::ChangeDeferred, "Its own sidecar should restart it. If not")
    } else {
        (Reason::RolloutBlocked, "To go on")
    };
    let advice = format!("Held until {title} has restarted with the new password. {what_to_do}: {commands}. {by_hand}");
    Some((reason, advice))
}

/// Who has failed in its turn, and who waits for whom.
pub fn about_the_turns(assessment: &Assessment, names: &Names) -> Vec<Notice> {
    let mut notices = Vec::new();
    if let Some(view) = &assessment.reload_turns {
        notices.extend(halted_reloads(view, names));
        notices.extend(unwritable(view, Reason::ReloadFailed, names));
    }
    if let Some(view) = &assessment.group_turns {
        notices.extend(waiting_in_the_group(view, assessment, names));
        notices.extend(unwritable(view, Reason::RolloutFailed, names));
    }
    notices
}

pub fn without_turns(access: &Access) -> Notice {
    let message = format!(
        "All replicas reloaded at once, since the Role does not cover lease/{}. Run reroll inject again, so that one \
         replica tries each change first. Or set {MAX_PARALLEL}: 100%.",
        access.name.as_deref().unwrap_or_default()
    );
    Notice::once(Reason::AccessDenied, &message)
}

/// Only the pod that failed tells of it.
fn halted_reloads(view: &TurnView, Names { kubectl, pod, .. }: &Names) -> Option<Notice> {
    let turn = view.own.as_ref()?;
    let message = format!(
        "{}. {} failed in its turn to reload: {}. Any replicas that have not reloaded keep the old \
         config. Fix or revert the config: that pod gets the edit first. \
         See why with: {kubectl} logs {pod}",
        turn.changes,
        turn.holder,
        turn.failure()?
    );
    let occurrence = format!("{} {} {}", turn.uid, turn.number, turn.checksum);
    Some(Notice { hold: Some(Hold::Halted.name()), ..Notice::new(Reason::ReloadFailed, occurrence, &message) })
}

fn waiting_in_the_group(view: &TurnView, assessment: &Assessment, names: &Names) -> Option<Notice> {
    let hold = view.hold.filter(|hold| assessment.decision.is_held_by(*hold))?;
    let (ahead, change) = (view.ahead.as_ref()?, assessment.pending.as_ref()?.occurrence);
    let (holder, changes) = (&ahead.holder, describe_work(&assessment.work));
    let notice = if let Some(cause) = ahead.failure() {
        let message = format!(
            "{changes}. The rollout is held, since {holder} in the same {GROUP} has failed: {cause}. Fix or revert the \
             config, and the group goes on once {holder} is Ready. To go on without it: {} delete lease {}",
            names.kubectl, view.lease
        );
        Notice::new(Reason::RolloutBlocked, format!("group {} {} {change}", ahead.uid, ahead.number), &message)
    } else {
        let message = format!("{changes}. Held until its turn in {GROUP}. {holder} goes first.");
        Notice::new(Reason::ChangeDeferred, format!("group {change}"), &message)
    };
    Some(Notice { hold: Some(hold.name()), ..notice })
}

/// `None` for a failure that passes by itself.
fn unwritable(view: &TurnView, reason: Reason, names: &Names) -> Option<Notice> {
    match view.failure.as_ref()? {
        Failure::Denied(access) => Some(config::denied(access, names)),
        Failure::Refused(cause) => {
            let message = format!(
                "Changes wait for a turn, and the write to lease/{} was refused: {}. Allow it, or take no turns: \
                 set {MAX_PARALLEL}: 100%, and remove {GROUP}.",
                view.lease,
                cause.trim_end_matches('.')
            );
            Some(Notice::new(reason, &view.lease, &message))
        }
        Failure::Outdated | Failure::Unconfirmed(_) | Failure::Unanswered(..) => None,
    }
}

/// For a rollout that does not go on. `checksum` is of the live config.
pub fn stalled(stall: Stall, workload: &Workload, checksum: &str, is_pinned: bool, names: &Names) -> Notice {
    let Names { workload: name, kubectl, pod, .. } = names;
    let template = workload.spec.template.digest;
    let annotations = &workload.template().metadata.annotations;
    let change = change_of_a_rollout(LastChange::of(annotations).as_ref());
    // After an undo, the template tells of an earlier change than the one that its new pods get.
    let is_for_the_live_config = annotations.get(CHECKSUM).is_some_and(|stamped| stamped == checksum);
    let blocked = |tag: &str, message: String| Notice {
        hold: Some(Hold::OldTemplate.name()),
        ..Notice::new(Reason::RolloutBlocked, format!("{tag} {template}"), &message)
    };
    match stall {
        Stall::OnDelete => {
            let message = format!(
                "{name} updates OnDelete, so its pods keep the old config. \
                 Delete each in turn, beginning with: {kubectl} delete pod {pod}"
            );
            blocked("on delete", message)
        }
        Stall::Partition(partition) => {
            let patch = r#"'{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}'"#;
            let message = format!(
                "{name} has partition {partition}, so the pods below it keep the old config. \
                 To go on: {kubectl} patch {name} -p {patch}"
            );
            blocked("partition", message)
        }
        Stall::UnreadyPod => blocked(
            pod,
            format!("{name} replaces no pod while {pod} is not Ready. To go on: {kubectl} delete pod {pod}"),
        ),
        Stall::Crashing => {
            let since = if is_for_the_live_config {
                format!(" since the rollout for the {change}")
            } else {
                ", and the config has changed since its template was made".to_owned()
            };
            let message = format!(
                "pod/{pod} keeps crashing{since}. {} See why with: {kubectl} logs {pod} \
                 --all-containers",
                way_out(workload, is_pinned)
            );
            Notice::new(Reason::RolloutFailed, template, &message)
        }
        Stall::NoProgress => {
            let (updated, ready) = (workload.status.updated_replicas, workload.status.ready_replicas);
            let message = format!(
                "The rollout of {name} has stopped making progress: {updated} of {} pods are updated. Counting old \
                 ones, {ready} are Ready. reroll's last rollout was for the {change}. {} See why with: {kubectl} \
                 get pods",
                workload.replicas(),
                way_out(workload, is_pinned)
            );
            Notice::new(Reason::RolloutFailed, template, &message)
        }
    }
}

/// Without pins, an undo leaves the config as it is, so every pod that it starts fails the same way.
fn way_out(workload: &Workload, is_pinned: bool) -> &'static str {
    if is_pinned {
        "If the config is the cause, fix or revert it, or undo the rollout: the earlier revision keeps its pinned config."
    } else if workload.waits_for_ready_pods() {
        "Fix or revert the config. reroll then replaces the pod that failed on it."
    } else if workload.kind == WorkloadKind::Rollout {
        "Fix or revert the config. reroll then rolls the pods again."
    } else if workload.old_pods() > 0 {
        "Fix or revert the config. After a revert, the pods that still have the old config stay, and the failed ones go."
    } else {
        "No pod has the old config any more, so an undo of the rollout would not help. Fix or revert the config."
    }
}
