//! Notices about the eviction of stale pods. `occurrence` tells one round of evictions from the next.

use super::{holds::LOOP_ADVICE, names::Names, problems};
use crate::{
    decide::{acting::Sent, outcome::Failure, rule::Hold},
    model::{
        clock::Time,
        notice::{Notice, Reason},
    },
    policy::annotations::MIN_INTERVAL,
};

fn about(hold: Hold, reason: Reason, occurrence: &str, message: &str) -> Notice {
    Notice { hold: Some(hold.name()), ..Notice::new(reason, format!("{} {occurrence}", hold.name()), message) }
}

pub fn begun(changes: &str, occurrence: &str) -> Notice {
    Notice::new(Reason::RolloutTriggered, occurrence, &format!("{changes}. Evicting the stale pods in turn."))
}

pub fn too_soon(hold: Hold, changes: &str, until: Time) -> Notice {
    let (reason, why) = if hold == Hold::RestartLoop {
        (Reason::RestartLoop, format!("since it follows other evictions closely. {LOOP_ADVICE}"))
    } else {
        (Reason::ChangeDeferred, format!("by {MIN_INTERVAL}."))
    };
    about(hold, reason, &until.to_string(), &format!("{changes}. Held until {until}, {why}"))
}

pub fn halted(changes: &str, cause: &str, occurrence: &str, Names { workload, kubectl, .. }: &Names) -> Notice {
    let message = format!(
        "{changes}. The evictions for {workload} have stopped: {cause}. The pods that are left keep the old config. \
         Fix or revert the config: the failed pods are replaced first. See why with: {kubectl} get pods"
    );
    about(Hold::Halted, Reason::RolloutFailed, occurrence, &message)
}

pub fn of_a_failed_pod(sent: &Sent, Names { workload, pod, .. }: &Names) -> Notice {
    let message = format!(
        "{}. pod/{pod} never worked with the config before that, and {workload} replaces no pod that is not Ready. \
         So reroll evicted it.",
        sent.changes
    );
    Notice::new(Reason::PodEvicted, format!("{pod} {}", sent.occurrence), &message)
}

/// `None` for a failure that is part of the normal course. `unready` is the pod's name if it is not Ready.
pub fn failed(
    changes: &str,
    failure: &Failure,
    unready: Option<&str>,
    occurrence: &str,
    names: &Names,
) -> Option<Notice> {
    match failure {
        Failure::Outdated | Failure::Unconfirmed(_) | Failure::Unanswered(_, None) => None,
        Failure::Denied(access) => Some(problems::denied(access, names)),
        // Waiting may never help, since the budget counts that very pod as missing.
        Failure::Unanswered(_, Some(_)) if let Some(pod) = unready => {
            let message = format!(
                "{changes}. pod/{pod} is not Ready, and its PodDisruptionBudget does not let reroll replace it. Set \
                 unhealthyPodEvictionPolicy: AlwaysAllow in the budget's spec, or run: {} delete pod {pod}",
                names.kubectl
            );
            Some(about(Hold::DisruptionBudget, Reason::RolloutBlocked, occurrence, &message))
        }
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
