//! Notices about the refresh of the dependents, and about the wait for their syncs.

use std::collections::BTreeSet;

use super::{changes, names::Names, problems};
use crate::{
    decide::{
        assessment::{Assessment, OwedRefresh},
        dependents::{
            ledger::KeySet,
            news::{Activity, FinishedPass, RefreshNews},
        },
        outcome::Failure,
        rule::Hold,
        work::{Authors, Changes},
    },
    model::{
        notice::{Notice, Reason},
        source::Source,
    },
    policy::annotations::{REFRESH, SUSPEND, SYNC_TIMEOUT},
};

/// For what happens once. `source` holds the keys that the refresh is for.
pub fn news(news: &RefreshNews, source: &Source, authors: &Authors, names: &Names) -> Vec<Notice> {
    match news {
        RefreshNews::Finished(FinishedPass { pass, summary, refusals }) => {
            let changes = describe(source, &pass.keys, authors);
            let notice = |reason, sentence: &str| Notice::new(reason, pass.change, &format!("{changes}. {sentence}"));
            let refused = refusals.as_deref().map(|refusals| notice(Reason::RefreshFailed, refusals));
            std::iter::once(notice(Reason::Refreshed, summary)).chain(refused).collect()
        }
        RefreshNews::Unrecorded(failure) => Vec::from_iter(failed("record the refresh in its Lease", failure, names)),
        RefreshNews::Progress(_) | RefreshNews::Failed(_) => Vec::new(),
    }
}

/// For what holds until it is over.
pub fn standing(assessment: &Assessment, activity: Option<&Activity>, names: &Names) -> Vec<Notice> {
    let mut notices = Vec::new();
    if let Some(owed) = &assessment.refresh {
        notices.extend(owed.failure.as_ref().and_then(|failure| failed("refresh", failure, names)));
        notices.extend(held(owed, assessment));
    }
    match activity {
        Some(Activity::Syncing(dependent)) => notices.extend(waits_for(dependent, assessment)),
        Some(Activity::Unknown(Failure::Denied(access))) => notices.push(problems::denied(access, names)),
        _ => {}
    }
    notices
}

fn describe(source: &Source, keys: &KeySet, authors: &Authors) -> String {
    let keys: BTreeSet<&str> = keys.iter().map(String::as_str).collect();
    changes::describe(&Changes::from([(source.clone(), keys.into())]), authors)
}

fn failed(task: &str, failure: &Failure, names: &Names) -> Option<Notice> {
    let cause = match failure {
        Failure::Outdated => return None,
        Failure::Denied(access) => return Some(problems::denied(access, names)),
        Failure::Refused(cause) | Failure::Unanswered(cause, _) | Failure::Unconfirmed(cause) => cause,
    };
    let cause = cause.trim_end_matches('.');
    let message = format!("cannot {task}: {cause}. Restarts go ahead. Fix the cause, or set {REFRESH} to \"false\".");
    Some(Notice::new(Reason::RefreshFailed, task, &message))
}

/// `None` if another notice tells of the hold, as when it holds a restart too.
fn held(owed: &OwedRefresh, assessment: &Assessment) -> Option<Notice> {
    let hold = owed.hold.filter(|_| !owed.keys.is_empty())?;
    let until = match hold {
        Hold::Suspended if assessment.pending.is_none() => format!("{SUSPEND} is removed"),
        Hold::ConfigInvalid if assessment.gate.as_ref()?.errors_in(&owed.source).all(|error| !error.holds) => {
            "the errors that the ConfigSuspect Events name are fixed".to_owned()
        }
        _ => return None,
    };
    let changes = describe(&owed.source, &owed.keys, &assessment.work.authors);
    let message = format!("{changes}. The refresh is held until {until}.");
    Some(Notice { hold: Some(hold.name()), ..Notice::once(Reason::ChangeDeferred, &message) })
}

fn waits_for(dependent: &str, assessment: &Assessment) -> Option<Notice> {
    let until = assessment.decision.holds.iter().find(|held| held.hold == Hold::Syncing)?.until?;
    let message = format!(
        "{}. The restart waits for running syncs, such as that of {dependent}. \
         It goes ahead at {until} at the latest, by {SYNC_TIMEOUT}.",
        changes::describe(&assessment.work.changes, &assessment.work.authors)
    );
    let occurrence = format!("syncing {}", assessment.pending.as_ref()?.occurrence);
    Some(Notice { hold: Some(Hold::Syncing.name()), ..Notice::new(Reason::ChangeDeferred, occurrence, &message) })
}
