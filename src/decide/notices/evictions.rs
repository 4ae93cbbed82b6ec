//! Notices about the eviction of stale pods. `occurrence` tells one round of evictions from the next.

use super::{names::Names, problems};
use crate::{
    decide::{outcome::Failure, rule::Hold},
    model::{
        clock::Time,
        notice::{Notice, Reason},
    },
    policy::annotations::{IGNORE, MIN_INTERVAL},
};

fn about(hold: Hold, reason: Reason, occurrence: &str, message: &str) -> Notice {
    Notice { hold: Some(hold.name()), ..Notice::new(reason, format!("{} {occurrence}", hold.name()), message) }
}

pub fn begun(changes: &str, occurrence: &str) -> Notice {
    Notice::new(Reason::RolloutTriggered, occurrence, &format!("{changes}. Evicting the stale pods in turn."))
}

pub fn too_soon(hold: Hold, changes: &str, until: Time) -> Notice {
    let (reason, why) = if hold == Hold::RestartLoop {
        let why = format!(
            "since it follows other evictions closely. If the application writes this itself, name it in {IGNORE}"
        );
        (Reason::RestartLoop, why)
    } else {
        (Reason::ChangeDeferred, format!("by {MIN_INTERVAL}"))
    };
    about(hold, reason, &until.to_string(), &format!("{changes}. Held until {until}, {why}."))
}

pub fn halted(cause: &str, occurrence: &str, Names { workload, kubectl, .. }: &Names) -> Notice {
    let message = format!(
        "The evictions for {workload} have stopped: {cause}. The pods that are left keep the old config. Fix or \
         revert the config: the failed pods are replaced first. See why with: {kubectl} get pods"
    );
    about(Hold::Halted, Reason::RolloutFailed, occurrence, &message)
}

/// `None` for a failure that is part of the normal course.
pub fn failed(changes: &str, failure: &Failure, occurrence: &str, names: &Names) -> Option<Notice> {
    match failure {
        Failure::Outdated | Failure::Unconfirmed(_) | Failure::Unanswered(_, None) => None,
        Failure::Denied(access) => Some(problems::denied(access, names)),
        Failure::Unanswered(_, Some(_)) => {
            let message = format!(
                "{changes}. Held until the PodDisruptionBudget allows an eviction. See it with: {} get pdb",
                names.kubectl
            );
            Some(about(Hold::DisruptionBudget, Reason::ChangeDeferred, occurrence, &message))
        }
        Failure::Refused(cause) => {
            let cause = cause.trim_end_matches('.');
            let message =
                format!("{changes}, but the eviction failed: {cause}. reroll keeps trying until the cause is fixed.");
            Some(Notice::new(Reason::RolloutFailed, format!("refused {occurrence}"), &message))
        }
    }
}
