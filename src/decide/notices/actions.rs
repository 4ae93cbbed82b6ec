//! Notices about a command that succeeded or failed.

use super::{evictions, names::Names, problems};
use crate::{
    decide::{
        acting::{Sent, Setback},
        outcome::{Command, Failure},
        rollouts::Attempt,
        work::ReloadReceiver,
    },
    model::notice::{Notice, Reason},
    policy::{action::Reload, annotations::FAST_SYNC},
};

pub fn rolled(attempt: &Attempt) -> Notice {
    Notice::new(Reason::RolloutTriggered, &attempt.last_change, &attempt.message)
}

pub fn reverted(sent: &Sent) -> Notice {
    let message = format!(
        "{}. The pod template is the earlier one again, so the pods that kept that config stay, and the others go.",
        sent.changes
    );
    Notice::new(Reason::RolloutReverted, sent.occurrence, &message)
}

/// `in_turn` is the pod's name if replicas take turns. They make one Event between them, so it names the first.
pub fn reloaded(sent: &Sent, receiver: &ReloadReceiver, reload: &Reload, in_turn: Option<&str>) -> Notice {
    let pod = in_turn.map(|pod| format!(" This is pod/{pod}; the replicas take turns.")).unwrap_or_default();
    let message = format!("{}. Reloaded in place by {}.{pod}", sent.changes, receiver.describe(reload));
    match receiver {
        ReloadReceiver::Default => Notice::new(Reason::Reloaded, sent.occurrence, &message),
        ReloadReceiver::Container(name) => {
            Notice::new(Reason::Reloaded, format!("{name} {}", sent.occurrence), &message)
        }
    }
}

/// `None` for a failure that is part of the normal course.
pub fn failed(Setback { sent, failure }: &Setback, names: &Names) -> Option<Notice> {
    let (reason, what) = match &sent.command {
        Command::Roll(_) | Command::Revert(_) => (Reason::RolloutFailed, "the patch".to_owned()),
        Command::Reload(receiver, reload) => (Reason::ReloadFailed, receiver.describe(reload)),
        Command::Sync(_) => (Reason::ReloadFailed, format!("the pod patch for {FAST_SYNC}")),
        Command::Evict { pod, .. } => {
            return evictions::failed(&sent.changes, failure, Some(pod), &sent.occurrence.to_string(), names);
        }
        Command::Locate(_) | Command::WriteLease(_) => return None,
    };
    let (kind, cause) = match failure {
        Failure::Outdated => return None,
        Failure::Denied(access) => return Some(problems::denied(access, names)),
        Failure::Refused(cause) => ("refused", cause),
        Failure::Unanswered(cause, _) | Failure::Unconfirmed(cause) => ("unanswered", cause),
    };
    let cause = cause.trim_end_matches('.');
    let message =
        format!("{}, but {what} failed: {cause}. reroll keeps trying until the cause is fixed.", sent.changes);
    Some(Notice::new(reason, format!("{what} {kind} {}", sent.occurrence), &message))
}
