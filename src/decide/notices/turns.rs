//! Notices about turns: who has failed, who waits for whom, and how to go on.

use super::{changes, names::Names, problems};
use crate::{
    decide::{assessment::Assessment, input::Access, outcome::Failure, rule::Hold, turns::view::TurnView},
    model::notice::{Notice, Reason},
    policy::annotations::{GROUP, MAX_PARALLEL},
};

pub fn about(assessment: &Assessment, names: &Names) -> Vec<Notice> {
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
        "{}. {} failed in its turn to reload: {}. The replicas that have not reloaded keep the old \
         config. Fix or revert the config: that pod gets the edit first, and then the others follow. \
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
    let (holder, changes) = (&ahead.holder, changes::describe(&assessment.work.changes, &assessment.work.authors));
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
        Failure::Denied(access) => Some(problems::denied(access, names)),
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
