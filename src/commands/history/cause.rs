//! Why a rollout happened. Each template inherits the annotations of the one before it, so what counts is the
//! difference between the two.

use std::time::Duration;

use serde::Serialize;

use super::{template::PodTemplate, timeline::PastRollout};
use crate::model::{
    clock::{MAX_SKEW, Time},
    last_change::LastChange,
};

const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
/// A revision that was created this close to the time in an annotation most likely comes from that annotation.
const SAME_MOMENT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RevisionCause {
    Created,
    Reroll,
    /// `kubectl rollout restart`.
    Restart,
    /// Any other edit of the pod template.
    Template,
    /// Back to a template that the workload had before. Kubernetes does not record who asked for that.
    Rollback,
    /// The revision before it is gone, so there is nothing to compare with.
    Unknown,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub cause: RevisionCause,
    /// False if the revision before it is gone, so that the cause rests on times alone.
    pub certain: bool,
    /// The keys for which reroll rolled, and the field managers that wrote them.
    pub keys: Vec<String>,
    pub managers: Vec<String>,
    /// What else changed in the pod template.
    pub changes: Vec<String>,
    pub change_cause: Option<String>,
    /// For a rollback: the number that the template last had, if that is known.
    pub back_to: Option<u64>,
}

/// `earlier` holds all known rollouts before this one, in order.
pub fn explain(rollout: &PastRollout<'_>, earlier: &[PastRollout<'_>]) -> Explanation {
    let template = &rollout.revision.template;
    let previous = earlier.last().filter(|previous| rollout.follows(previous));
    let own_change = own_change(template, earlier);
    let (cause, certain) = match previous {
        _ if rollout.is_return => (RevisionCause::Rollback, true),
        _ if rollout.number == Some(1) => (RevisionCause::Created, true),
        Some(previous) => (by_comparison(template, &previous.revision.template, own_change.as_ref()), true),
        None => (by_time(rollout, earlier, own_change.as_ref()), false),
    };
    let (keys, managers) = match own_change {
        Some(change) if cause == RevisionCause::Reroll => (change.keys, change.managers),
        _ => Default::default(),
    };
    let last_use = earlier.iter().rfind(|other| other.revision.metadata.uid == rollout.revision.metadata.uid);
    Explanation {
        cause,
        certain,
        keys,
        managers,
        changes: previous.map(|previous| template.changes_since(&previous.revision.template)).unwrap_or_default(),
        change_cause: own_change_cause(rollout, earlier).filter(|_| cause != RevisionCause::Reroll),
        back_to: last_use.and_then(|other| other.number),
    }
}

/// The template's `reroll/last-change`, unless it is a copy of an older one, such as from an exported manifest.
fn own_change(template: &PodTemplate, earlier: &[PastRollout<'_>]) -> Option<LastChange> {
    let change = template.last_change()?;
    let shows_it_is_older = |other: &PastRollout<'_>| {
        other.revision.template.last_change().as_ref() == Some(&change)
            || other.revision.created > change.time + MAX_SKEW
    };
    (!earlier.iter().any(shows_it_is_older)).then_some(change)
}

fn by_comparison(template: &PodTemplate, previous: &PodTemplate, own_change: Option<&LastChange>) -> RevisionCause {
    if own_change.is_some() {
        RevisionCause::Reroll
    } else if template.restarted_at().is_some_and(|time| Some(time) != previous.restarted_at()) {
        RevisionCause::Restart
    } else {
        RevisionCause::Template
    }
}

/// Takes the later of reroll's and kubectl's annotations, if the revision was created at about that time.
fn by_time(rollout: &PastRollout<'_>, earlier: &[PastRollout<'_>], own_change: Option<&LastChange>) -> RevisionCause {
    let created = rollout.revision.created;
    let is_close = |time: &Time| (created - SAME_MOMENT..=created + SAME_MOMENT).contains(time);
    let is_new = |time: &Time| earlier.iter().all(|other| other.revision.template.restarted_at() != Some(*time));
    let rerolled = own_change.map(|change| change.time).filter(is_close);
    let restarted = rollout.revision.template.restarted_at().filter(is_close).filter(is_new);
    match (rerolled, restarted) {
        (None, None) => RevisionCause::Unknown,
        _ if rerolled > restarted => RevisionCause::Reroll,
        _ => RevisionCause::Restart,
    }
}

/// The annotation stays on the workload, and is copied to every later revision. It describes only the first of them.
fn own_change_cause(rollout: &PastRollout<'_>, earlier: &[PastRollout<'_>]) -> Option<String> {
    let text = rollout.revision.metadata.annotations.get(CHANGE_CAUSE)?;
    let is_inherited = earlier.iter().any(|other| other.revision.metadata.annotations.get(CHANGE_CAUSE) == Some(text));
    (!is_inherited).then(|| without_arguments(text))
}

/// `kubectl --record` stores its whole command line, such as `kubectl set env deployment/app PASSWORD=x`.
fn without_arguments(text: &str) -> String {
    if !text.contains(" --record") {
        return text.to_owned();
    }
    let is_plain = |word: &&str| !word.starts_with('-') && !word.contains(['=', '{', '[', ':']);
    format!("{} …", text.split(' ').take_while(is_plain).collect::<Vec<_>>().join(" "))
}
