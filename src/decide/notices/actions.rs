//! Notices about a rollout, reload, eviction or refresh: that it was done, that it failed, or what it waits for.
//!
//! In the notices about evictions, `occurrence` tells one round of evictions from the next.

use std::collections::BTreeSet;

use super::{Names, change_of_a_rollout, config, describe_changes, describe_work};
use crate::{
    decide::{
        assessment::{Assessment, OwedRefresh},
        dependents::{Activity, FinishedPass, RefreshNews, ledger::KeySet},
        hold::Hold,
        orders::{Sent, Setback},
        output::{Command, Failure, Patch, Reversal},
        rollouts::Attempt,
        work::{Authors, Changes, ReloadReceiver},
    },
    model::{
        digest::Digest,
        notice::{Notice, Reason},
        source::Source,
    },
    policy::{
        action::Reload,
        annotations::{FAST_SYNC, REFRESH, SYNC_TIMEOUT},
    },
    workload::Job,
};

pub fn rolled(attempt: &Attempt) -> Notice {
    Notice::new(Reason::RolloutTriggered, &attempt.last_change, &attempt.message)
}

/// For a dry run. With no `hold`, the pods would have been restarted.
pub fn not_done(changes: &str, hold: Option<Hold>, occurrence: Digest) -> Notice {
    let outcome =
        hold.map_or("restart the pods now".to_owned(), |it| format!("hold it ({}): {}", it.name(), it.meaning()));
    let message = format!("{changes}. This is a dry run. reroll would {outcome}.");
    let notice = Notice::new(Reason::ChangeDetected, format!("dry run {outcome} {occurrence}"), &message);
    Notice { hold: Some(hold.unwrap_or(Hold::DryRun).name()), ..notice }
}

pub fn job_failed(job: &Job) -> Option<Notice> {
    let (namespace, name) = (job.metadata.namespace.as_ref()?, &job.metadata.name);
    let message = format!(
        "{}. It was started for the {}. The next edit gets another Job. See why with: kubectl -n {namespace} describe \
         job/{name}",
        job.failure()?,
        change_of_a_rollout(job.change().as_ref())
    );
    Some(Notice::new(Reason::RolloutFailed, &job.metadata.uid, &message))
}

pub fn reverted(sent: &Sent, reversal: &Reversal) -> Notice {
    if reversal.failure.is_some() {
        let message = format!(
            "{}. reroll took the rollout back, so the pods get the config that worked. If the source still has the \
             bad one, fix or revert it: the next edit goes out as usual.",
            sent.changes
        );
        return Notice::new(Reason::RolledBack, format!("{} {}", sent.occurrence, reversal.generation), &message);
    }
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
pub fn command_failed(Setback { sent, failure }: &Setback, names: &Names) -> Option<Notice> {
    let (reason, what) = match &sent.command {
        Command::Roll(Patch { job: Some(_), .. }) if let Failure::Unanswered(cause, Some(_)) = failure => {
            let message = format!("{}. The Job waits: {cause}.", sent.changes);
            let notice = Notice::new(Reason::ChangeDeferred, format!("job {}", sent.occurrence), &message);
            return Some(Notice { hold: Some(Hold::RunningJob.name()), ..notice });
        }
        Command::Roll(Patch { job: Some(_), .. }) => (Reason::RolloutFailed, "the creation of a Job".to_owned()),
        Command::Roll(_) | Command::Revert(_) => (Reason::RolloutFailed, "the patch".to_owned()),
        Command::Reload(receiver, reload) => (Reason::ReloadFailed, receiver.describe(reload)),
        Command::Sync(_) => (Reason::ReloadFailed, format!("the pod patch for {FAST_SYNC}")),
        Command::Evict { pod, .. } => {
            return eviction_failed(&sent.changes, failure, Some(pod), &sent.occurrence.to_string(), names);
        }
        Command::Locate(_) | Command::WriteLease(_) => return None,
    };
    let (kind, cause) = match failure {
        Failure::Outdated => return None,
        Failure::Denied(access) => return Some(config::denied(access, names)),
        Failure::Refused(cause) => ("refused", cause),
        Failure::Unanswered(cause, _) | Failure::Unconfirmed(cause) => ("unanswered", cause),
    };
    let cause = cause.trim_end_matches('.');
    let message =
        format!("{}, but {what} failed: {cause}. reroll keeps trying until the cause is fixed.", sent.changes);
    Some(Notice::new(reason, format!("{what} {kind} {}", sent.occurrence), &message))
}

fn held_eviction(hold: Hold, reason: Reason, occurrence: &str, message: &str) -> Notice {
    Notice { hold: Some(hold.name()), ..Notice::new(reason, format!("{} {occurrence}", hold.name()), message) }
}

pub const EVICTING: &str = "Evicting the stale pods in turn.";

pub fn evictions_begun(changes: &str, occurrence: &str) -> Notice {
    Notice::new(Reason::RolloutTriggered, occurrence, &format!("{changes}. {EVICTING}"))
}

pub fn evictions_halted(
    changes: &str,
    cause: &str,
    occurrence: &str,
    Names { workload, kubectl, .. }: &Names,
) -> Notice {
    let message = format!(
        "{changes}. The evictions for {workload} have stopped: {cause}. The pods that are left keep the old config. \
         Fix or revert the config: the failed pods are replaced first. See why with: {kubectl} get pods"
    );
    held_eviction(Hold::Halted, Reason::RolloutFailed, occurrence, &message)
}

pub fn failed_pod_evicted(sent: &Sent, pod: &str) -> Notice {
    let message = format!(
        "{}. reroll evicted pod/{pod}, since it failed on the earlier config and Kubernetes does not replace it.",
        sent.changes
    );
    Notice::new(Reason::PodEvicted, format!("{pod} {}", sent.occurrence), &message)
}

/// `None` for a failure that is part of the normal course. `unready` is the pod's name if it is not Ready.
pub fn eviction_failed(
    changes: &str,
    failure: &Failure,
    unready: Option<&str>,
    occurrence: &str,
    names: &Names,
) -> Option<Notice> {
    match failure {
        Failure::Outdated | Failure::Unconfirmed(_) | Failure::Unanswered(_, None) => None,
        Failure::Denied(access) => Some(config::denied(access, names)),
        // Waiting may never help, since the budget counts that very pod as missing.
        Failure::Unanswered(_, Some(_)) if let Some(pod) = unready => {
            let message = format!(
                "{changes}. pod/{pod} is not Ready, and its PodDisruptionBudget does not let reroll replace it. Set \
                 unhealthyPodEvictionPolicy: AlwaysAllow in the budget's spec, or run: {} delete pod {pod}",
                names.kubectl
            );
            Some(held_eviction(Hold::DisruptionBudget, Reason::RolloutBlocked, occurrence, &message))
        }
        Failure::Unanswered(_, Some(_)) => {
            let message = format!(
                "{changes}. Held until the PodDisruptionBudget allows an eviction. See it with: {} get pdb",
                names.kubectl
            );
            Some(held_eviction(Hold::DisruptionBudget, Reason::ChangeDeferred, occurrence, &message))
        }
        Failure::Refused(cause) => {
            let cause = cause.trim_end_matches('.');
            let message =
                format!("{changes}, but the eviction failed: {cause}. reroll keeps trying until the cause is fixed.");
            Some(Notice::new(Reason::RolloutFailed, format!("refused {occurrence}"), &message))
        }
    }
}

/// For what happens once. `source` holds the keys that the refresh is for.
pub fn refresh_news(news: &RefreshNews, source: &Source, authors: &Authors, names: &Names) -> Vec<Notice> {
    match news {
        RefreshNews::Finished(FinishedPass { pass, summary, refusals }) => {
            let changes = describe_keys(source, &pass.keys, authors);
            let notice = |reason, sentence: &str| Notice::new(reason, pass.change, &format!("{changes}. {sentence}"));
            let refused = refusals.as_deref().map(|refusals| notice(Reason::RefreshFailed, refusals));
            std::iter::once(notice(Reason::Refreshed, summary)).chain(refused).collect()
        }
        RefreshNews::Unrecorded(failure) => {
            Vec::from_iter(refresh_failed("record the refresh in its Lease", failure, names))
        }
        RefreshNews::Progress(_) | RefreshNews::Failed(_) => Vec::new(),
    }
}

/// For what holds until it is over.
pub fn about_the_dependents(assessment: &Assessment, activity: Option<&Activity>, names: &Names) -> Vec<Notice> {
    let mut notices = Vec::new();
    if let Some(owed) = &assessment.refresh {
        notices.extend(owed.failure.as_ref().and_then(|failure| refresh_failed("refresh", failure, names)));
        notices.extend(refresh_held(owed, assessment));
    }
    match activity {
        Some(Activity::Syncing(dependent)) => notices.extend(waits_for_a_sync(dependent, assessment)),
        Some(Activity::Unknown(Failure::Denied(access))) => notices.push(config::denied(access, names)),
        _ => {}
    }
    notices
}

fn describe_keys(source: &Source, keys: &KeySet, authors: &Authors) -> String {
    let keys: BTreeSet<&str> = keys.iter().map(String::as_str).collect();
    describe_changes(&Changes::from([(source.clone(), keys.into())]), authors)
}

fn refresh_failed(task: &str, failure: &Failure, names: &Names) -> Option<Notice> {
    let cause = match failure {
        Failure::Outdated => return None,
        Failure::Denied(access) => return Some(config::denied(access, names)),
        Failure::Refused(cause) | Failure::Unanswered(cause, _) | Failure::Unconfirmed(cause) => cause,
    };
    let cause = cause.trim_end_matches('.');
    let message = format!("cannot {task}: {cause}. Restarts go ahead. Fix the cause, or set {REFRESH} to \"false\".");
    Some(Notice::new(Reason::RefreshFailed, task, &message))
}

/// `None` if another notice tells of the hold, as when it holds a restart too.
fn refresh_held(owed: &OwedRefresh, assessment: &Assessment) -> Option<Notice> {
    let hold = owed.hold.filter(|_| !owed.keys.is_empty())?;
    let until = match hold {
        Hold::Suspended if assessment.pending.is_none() => "the suspension ends".to_owned(),
        Hold::ConfigInvalid if assessment.gate.as_ref()?.errors_in(&owed.source).all(|error| !error.holds) => {
            "the errors that the ConfigSuspect Events name are fixed".to_owned()
        }
        _ => return None,
    };
    let changes = describe_keys(&owed.source, &owed.keys, &assessment.work.authors);
    let message = format!("{changes}. The refresh is held until {until}.");
    Some(Notice { hold: Some(hold.name()), ..Notice::once(Reason::ChangeDeferred, &message) })
}

fn waits_for_a_sync(dependent: &str, assessment: &Assessment) -> Option<Notice> {
    let until = assessment.decision.holds.iter().find(|held| held.hold == Hold::Syncing)?.until?;
    let message = format!(
        "{}. The restart waits for running syncs, such as that of {dependent}. \
         It goes ahead at {until} at the latest, by {SYNC_TIMEOUT}.",
        describe_work(&assessment.work)
    );
    let occurrence = format!("syncing {}", assessment.pending.as_ref()?.occurrence);
    Some(Notice { hold: Some(Hold::Syncing.name()), ..Notice::new(Reason::ChangeDeferred, occurrence, &message) })
}
