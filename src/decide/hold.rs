//! The table of holds: each reason for which a change can wait. [`super::rule`] says when each applies.

use serde::{Deserialize, Serialize};

use crate::model::{clock::Time, notice::Reason};

/// What it takes to end a hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EndedBy {
    /// It passes by itself.
    Time,
    /// That depends on how the workload's other pods do.
    OtherPods,
    APerson,
}

/// Makes [`Hold`] from rows of: its variant, its name in metrics and JSON, what ends it, and what it means.
macro_rules! holds {
    ($($variant:ident, $name:literal, $ended_by:ident, $meaning:literal;)+) => {
        /// Why a change waits.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Hold {
            $(#[serde(rename = $name)] $variant,)+
        }

        impl Hold {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            pub fn ended_by(self) -> EndedBy {
                match self { $(Self::$variant => EndedBy::$ended_by,)+ }
            }

            /// In general. The Event about a hold says more.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)+ }
            }
        }
    };
}

holds! {
    Debounce, "debounce", Time,
        "waiting until there are no more edits for reroll/debounce, and any pause-period is over";
    MinInterval, "min_interval", Time, "waiting until reroll/min-interval has passed since the last rollout";
    Window, "window", Time, "waiting for reroll/window to open";
    Suspended, "suspended", APerson, "the workload, its namespace or the cluster is suspended";
    RestartLoop, "restart_loop", Time,
        "waiting longer each time, because the config changes after every start";
    Undone, "undone", APerson, "the rollout for this change was undone; reroll tries again later";
    Paused, "paused", APerson, "the workload is paused";
    SourceMissing, "source_missing", APerson, "a source or key that the pod needs is missing";
    Unreachable, "unreachable", Time, "the sidecar cannot read everything that it needs; see its log";
    ConfigInvalid, "config_invalid", APerson, "the new config has errors; see them with reroll check";
    AnnotationInvalid, "annotation_invalid", APerson, "an annotation is invalid";
    OldTemplate, "old_template", OtherPods, "the pod has an older template, and is waiting to be replaced";
    Immutable, "immutable", APerson, "the kubelet still serves the old content of an immutable source";
    Unrollable, "unrollable", APerson, "reroll cannot roll this pod's owner";
    Report, "report", APerson, "nothing is restarted, because the action is report";
    Files, "files", Time,
        "waiting for the kubelet to update the mounted files; reroll/fast-sync makes that faster";
    Dependency, "dependency", Time, "waiting until Redis has restarted with the new password";
    Refreshing, "refreshing", Time, "the Applications that the change concerns are being refreshed";
    Syncing, "syncing", Time, "waiting for running syncs to finish, for at most reroll/sync-timeout";
    Turn, "turn", Time,
        "waiting for its turn to reload or to be evicted, once the pods before it are Ready and have settled";
    Halted, "halted", OtherPods, "another replica failed with this config, so this one keeps the old config";
    Group, "group", Time, "waiting for its turn in reroll/group";
    GroupHalted, "group_halted", APerson, "another workload in its reroll/group has failed";
    Aborted, "aborted", APerson, "the Rollout's canary was aborted, so the stable pods keep the old config";
    Capacity, "capacity", Time,
        "waiting until fewer rollouts are in progress than the controller's --max-rollouts";
    DisruptionBudget, "disruption_budget", Time, "waiting until the PodDisruptionBudget allows its eviction";
    Release, "release", Time, "waiting for the release whose hook made the change, for at most reroll/release-timeout";
    RunningJob, "running_job", Time, "waiting until the CronJob's running Job has ended, as its concurrencyPolicy asks";
    RolledBack, "rolled_back", APerson, "the pods failed on this config, so reroll took its rollout back";
    TakenBack, "taken_back", APerson, "an undo took the config back with the pod template";
    DryRun, "dry_run", APerson, "nothing is restarted, because the controller runs with --dry-run";
    Flagger, "flagger", APerson, "Flagger delivers this workload's config, through a canary";
}

/// A hold, with the time at which it ends by itself, if that is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Held {
    pub hold: Hold,
    pub until: Option<Time>,
}

impl Hold {
    /// Some holds have no Event of their own, since the one about their cause says it all.
    pub fn cause(self) -> Option<Reason> {
        match self {
            Self::SourceMissing => Some(Reason::SourceMissing),
            Self::Unreachable => Some(Reason::AccessDenied),
            Self::ConfigInvalid => Some(Reason::ConfigInvalid),
            Self::AnnotationInvalid => Some(Reason::AnnotationInvalid),
            _ => None,
        }
    }

    /// Whether the rollout for the change has been made, and is gone again.
    pub fn follows_an_undo(self) -> bool {
        matches!(self, Self::Undone | Self::RolledBack | Self::TakenBack)
    }

    pub fn until(self, time: Time) -> Held {
        Held { hold: self, until: Some(time) }
    }

    pub fn open_ended(self) -> Held {
        Held { hold: self, until: None }
    }
}
