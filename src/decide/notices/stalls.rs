//! Notices about a rollout that does not go on.

use super::{changes, names::Names};
use crate::{
    decide::{assessment::Stall, rule::Hold},
    model::{
        checksum::CHECKSUM,
        last_change::LastChange,
        notice::{Notice, Reason},
        objects::workload::{Workload, WorkloadKind},
    },
};

/// `checksum` is of the live config.
pub fn explain(stall: Stall, kind: WorkloadKind, workload: &Workload, checksum: &str, names: &Names) -> Notice {
    let Names { workload: name, kubectl, pod, .. } = names;
    let template = workload.spec.template.digest;
    let annotations = &workload.template().metadata.annotations;
    let change = changes::of_a_rollout(LastChange::of(annotations).as_ref());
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
                way_out(kind, workload)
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
                way_out(kind, workload)
            );
            Notice::new(Reason::RolloutFailed, template, &message)
        }
    }
}

/// An undo is never the advice: it leaves the config as it is, so every pod that it starts fails the same way.
fn way_out(kind: WorkloadKind, workload: &Workload) -> &'static str {
    if kind == WorkloadKind::StatefulSet {
        "Fix or revert the config. reroll then replaces the pod that failed on it."
    } else if workload.old_pods() > 0 {
        "Fix or revert the config. After a revert, the pods that still have the old config stay, and the failed ones go."
    } else {
        "No pod has the old config any more, so an undo of the rollout would not help. Fix or revert the config."
    }
}
