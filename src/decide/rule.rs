//! The restart rule.
//!
//! > Do the relevant keys differ from those I started with? If so, and I belong to the workload's current
//! > template, I patch it.

use std::time::Duration;

use super::memory::{Pending, Tried};
use crate::{
    decide::baseline::compare::Difference,
    model::{backoff::doubled, clock::Time},
    policy::{action::Action, settings::Settings},
};

/// Constant churn delays a change by at most this many debounces.
const MAX_DEBOUNCES: u32 = 12;
/// Quick rollouts in a row before the backoff begins.
const FREE_STREAK: u32 = 3;

pub struct Facts<'a> {
    pub settings: &'a Settings,
    pub terminating: bool,
    pub difference: &'a Difference,
    pub pending: Option<&'a Pending>,
    /// A fault under which no restart or reload could go well.
    pub fault: Option<Hold>,
    pub standing: Standing,
    pub paused: bool,
    /// This pod was itself started for the live checksum.
    pub inherited_live_checksum: bool,
    pub last_rollout: Option<Time>,
    /// The place that a rollout now would have in a run of quick ones, from 1.
    pub streak: u32,
    /// Earlier rollouts for this same change.
    pub tried: Option<&'a Tried>,
}

/// How the pod relates to its workload's template.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Current,
    Old,
    /// The workload's controller has not caught up, or the workload is gone.
    Unknown,
    Unrollable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Nothing,
    /// With the time at which the hold ends by itself, if it does.
    Hold(Hold, Option<Time>),
    Roll,
    Reload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Debounce,
    MinInterval,
    Window,
    Suspended,
    RestartLoop,
    Undone,
    Paused,
    SourceMissing,
    Unreachable,
    ConfigInvalid,
    AnnotationInvalid,
    OldTemplate,
    Immutable,
    Unrollable,
    Report,
    Files,
}

pub fn decide(facts: &Facts<'_>, now: Time) -> Decision {
    let Some(pending) = facts.pending.filter(|_| !facts.terminating) else { return Decision::Nothing };
    let Facts { settings, difference, .. } = facts;
    let quiet =
        (pending.edited + settings.debounce).min(pending.burst + settings.debounce.saturating_mul(MAX_DEBOUNCES));
    if now < quiet {
        return Decision::Hold(Hold::Debounce, Some(quiet));
    }
    if let Some(fault) = facts.fault {
        return Decision::Hold(fault, None);
    }
    match settings.action {
        Action::Report | Action::Nothing => Decision::Hold(Hold::Report, None),
        Action::Rollout => rollout(facts, now),
        Action::Reload(_) if difference.frozen.is_none() => reload(facts),
        // What can be reloaded need not wait for a rollout that is held.
        Action::Reload(_) => match rollout(facts, now) {
            Decision::Hold(..) if !difference.reloadable.is_empty() && reload(facts) == Decision::Reload => {
                Decision::Reload
            }
            decision => decision,
        },
    }
}

fn reload(facts: &Facts<'_>) -> Decision {
    if facts.settings.suspend {
        Decision::Hold(Hold::Suspended, None)
    } else if facts.difference.files_lag {
        Decision::Hold(Hold::Files, None)
    } else {
        Decision::Reload
    }
}

fn rollout(facts: &Facts<'_>, now: Time) -> Decision {
    let settings = facts.settings;
    let open_ended = [
        (facts.standing == Standing::Unrollable, Hold::Unrollable),
        (facts.paused, Hold::Paused),
        // Its replacements decide for themselves.
        (facts.standing != Standing::Current, Hold::OldTemplate),
        (settings.suspend, Hold::Suspended),
        // Another pod would get the same outdated files.
        (facts.inherited_live_checksum && facts.difference.undelivered.is_some(), Hold::Immutable),
    ];
    if let Some((_, hold)) = open_ended.into_iter().find(|(applies, _)| *applies) {
        return Decision::Hold(hold, None);
    }
    let timed = [
        (facts.last_rollout.zip(loop_backoff(facts.streak)).map(|(last, wait)| last + wait), Hold::RestartLoop),
        (facts.last_rollout.map(|last| last + settings.min_interval), Hold::MinInterval),
        (facts.tried.map(|tried| tried.at + undo_backoff(tried.count)), Hold::Undone),
    ];
    let latest = timed.into_iter().filter_map(|(until, hold)| Some((until?, hold))).max_by_key(|(until, _)| *until);
    let latest = latest.filter(|(until, _)| now < *until);
    let earliest = latest.map_or(now, |(until, _)| until);
    let start = settings.window.as_ref().map_or(earliest, |window| window.next_open(earliest));
    match latest {
        Some((_, Hold::MinInterval)) | None if start > earliest => Decision::Hold(Hold::Window, Some(start)),
        Some((_, hold)) => Decision::Hold(hold, Some(start)),
        None => Decision::Roll,
    }
}

fn loop_backoff(streak: u32) -> Option<Duration> {
    Some(doubled(Duration::from_secs(5), streak.checked_sub(FREE_STREAK + 1)?, Duration::from_mins(15)))
}

fn undo_backoff(tries: u32) -> Duration {
    doubled(Duration::from_mins(5), tries.saturating_sub(1), Duration::from_hours(24))
}

/// How long a replica lets others go first. `rank` is in `0.0..1.0`.
///
/// The number that have had their turn doubles at each step, so the first goes soon and few go at once.
pub fn stagger(replicas: u32, rank: f64) -> Duration {
    Duration::from_millis(500).mul_f64((1.0 + rank * f64::from(replicas.saturating_sub(1))).log2())
}

impl Hold {
    pub fn name(self) -> &'static str {
        Self::NAMED.iter().find(|(hold, _)| *hold == self).map_or("", |(_, name)| name)
    }

    /// Each hold, with its name in metrics.
    pub const NAMED: [(Self, &str); 16] = [
        (Self::Debounce, "debounce"),
        (Self::MinInterval, "min_interval"),
        (Self::Window, "window"),
        (Self::Suspended, "suspended"),
        (Self::RestartLoop, "restart_loop"),
        (Self::Undone, "undone"),
        (Self::Paused, "paused"),
        (Self::SourceMissing, "source_missing"),
        (Self::Unreachable, "unreachable"),
        (Self::ConfigInvalid, "config_invalid"),
        (Self::AnnotationInvalid, "annotation_invalid"),
        (Self::OldTemplate, "old_template"),
        (Self::Immutable, "immutable"),
        (Self::Unrollable, "unrollable"),
        (Self::Report, "report"),
        (Self::Files, "files"),
    ];
}
