//! Which sources of a workload are pinned to its revisions, and why each of the others is not.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{
    action::Action,
    annotations::{PIN, Problem, ROLLBACK, boolean},
    keys::{self, Entries, Keys},
    peers::Marks,
    resolved::Policy,
};
use crate::{
    model::{
        pin::LONGEST_SOURCE_NAME,
        source::{Source, SourceKind},
        stamp::LastChange,
    },
    workload::{Workload, WorkloadKind},
};

/// What a controller may pin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Pinning {
    #[default]
    Off,
    ConfigMaps,
    /// Also the Secrets that a workload names.
    WithSecrets,
}

impl Pinning {
    pub fn of_flags(pin: bool, pin_secrets: bool) -> Self {
        match (pin, pin_secrets) {
            (false, _) => Self::Off,
            (true, false) => Self::ConfigMaps,
            (true, true) => Self::WithSecrets,
        }
    }
}

/// The value of `reroll/pin`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum PinSetting {
    #[default]
    Unset,
    Off,
    /// With the sources that it names.
    On(Entries),
}

impl PinSetting {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        if let Ok(is_on) = boolean(text) {
            return Ok(if is_on { Self::On(Entries::new()) } else { Self::Off });
        }
        let named = keys::parse(text).map_err(|error| error.to_string())?;
        // So that a word such as "no" is not taken for the name of a ConfigMap.
        match named.keys().find(|source| source.kind != SourceKind::Secret || source.namespace.is_some()) {
            Some(_) => Err("write true, false, or the Secrets to pin, such as secret/db".to_owned()),
            None => Ok(Self::On(named)),
        }
    }
}

/// What pinning depends on, beyond the policy.
#[derive(Clone, Copy)]
pub struct PinnedWorkload {
    /// `None` for an owner that reroll cannot roll.
    pub kind: Option<WorkloadKind>,
    pub has_a_template_to_patch: bool,
    /// An operator or Flagger writes it.
    pub has_a_controller: bool,
}

impl From<&Workload> for PinnedWorkload {
    fn from(workload: &Workload) -> Self {
        Self {
            kind: Some(workload.kind),
            has_a_template_to_patch: workload.has_a_template_to_patch(),
            has_a_controller: workload.metadata.controller().is_some(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NotPinned {
    OptedOut,
    NoRevisions,
    SameRevision,
    Operated,
    NotInTheSpec,
    FollowedLive,
    UnnamedSecret,
    NoRightToSecrets,
    LongName,
}

impl fmt::Display for NotPinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OptedOut => "reroll/pin is false",
            Self::NoRevisions => "the pods' owner has no revisions",
            Self::SameRevision => "its changes are delivered with no new revision, by evictions or restartAt",
            Self::Operated => "an operator owns the workload, and may undo a rollout. To pin it, set reroll/pin",
            Self::NotInTheSpec => {
                "the pod spec does not use it, and what a program reads from the API cannot be pinned"
            }
            Self::FollowedLive => "a container that gets it is not restarted for it",
            Self::UnnamedSecret => "a Secret is pinned only if reroll/pin names it",
            Self::NoRightToSecrets => "the controller may not pin Secrets. Set permissions.pinSecrets in its chart",
            Self::LongName => "its name is too long for the name of a copy",
        })
    }
}

impl Policy {
    /// Each watched source, with the cause if it is not pinned. Empty unless the controller pins.
    pub fn pins(&self, workload: PinnedWorkload) -> BTreeMap<&Source, Result<(), NotPinned>> {
        let watched = self.sources.keys().filter(|it| self.pinning != Pinning::Off && self.watches_keys_of(it));
        watched.map(|source| (source, self.why_not_pinned(source, workload).map_or(Ok(()), Err))).collect()
    }

    pub fn pinned_sources(&self, workload: PinnedWorkload) -> Vec<&Source> {
        self.pins(workload).into_iter().filter_map(|(source, pin)| pin.is_ok().then_some(source)).collect()
    }

    /// Whether an undo of that rollout would bring back any config.
    pub fn pins_a_source_of(&self, rollout: Option<&LastChange>, workload: PinnedWorkload) -> bool {
        rollout.is_some_and(|rollout| self.pinned_sources(workload).into_iter().any(|it| rollout.may_be_for(it)))
    }

    fn why_not_pinned(&self, source: &Source, workload: PinnedWorkload) -> Option<NotPinned> {
        let (action, is_secret) = (&self.settings.action, source.kind == SourceKind::Secret);
        let restarts = *action == Action::Restart && workload.kind == Some(WorkloadKind::Rollout);
        let causes = [
            (self.settings.pin == PinSetting::Off, NotPinned::OptedOut),
            (workload.kind.is_none_or(|kind| kind == WorkloadKind::CronJob), NotPinned::NoRevisions),
            (*action == Action::Evict || restarts || !workload.has_a_template_to_patch, NotPinned::SameRevision),
            (workload.has_a_controller && self.settings.pin == PinSetting::Unset, NotPinned::Operated),
            (self.uses_of(source).next().is_none(), NotPinned::NotInTheSpec),
            (self.is_followed_live(source), NotPinned::FollowedLive),
            (is_secret && self.named_keys(source).is_none(), NotPinned::UnnamedSecret),
            (is_secret && self.pinning != Pinning::WithSecrets, NotPinned::NoRightToSecrets),
            (source.name.len() > LONGEST_SOURCE_NAME, NotPinned::LongName),
        ];
        causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
    }

    fn named_keys(&self, source: &Source) -> Option<&Keys> {
        if let PinSetting::On(named) = &self.settings.pin { named.get(source) } else { None }
    }

    /// Whether the source's own marks, such as Reloader's `ignore`, leave any of its keys watched.
    pub fn watches_despite(&self, source: &Source, marks: Marks) -> bool {
        self.sources.get(source).is_some_and(|watched| watched.patterns(marks).next().is_some())
    }

    /// Whether a copy keeps this key as it was. Each other key follows the source.
    pub fn freezes(&self, source: &Source, key: &str, marks: Marks) -> bool {
        let is_watched = self.sources.get(source).is_some_and(|watched| watched.is_relevant(key, marks));
        is_watched && !self.is_followed_live(source) && self.named_keys(source).is_none_or(|keys| keys.matches(key))
    }

    fn is_followed_live(&self, source: &Source) -> bool {
        self.uses_of(source).any(|by| !self.actions().of(&by.container).rolls())
    }

    /// For the settings that ask for more pinning than there is.
    pub(super) fn pin_warnings(&self, asks_for_rollbacks: bool) -> Vec<Problem> {
        let named = if let PinSetting::On(named) = &self.settings.pin { Some(named) } else { None };
        if self.pinning == Pinning::Off {
            let cause = "nothing is pinned. That needs the controller with pin set in its chart, no sidecar, and a \
                namespace other than kube-system and the controller's";
            let asking = [named.map(|_| PIN), asks_for_rollbacks.then_some(ROLLBACK)];
            return asking.into_iter().flatten().map(|name| Problem::new(name, cause)).collect();
        }
        let warning = |secret: &Source| {
            let cause = match self.pinning {
                _ if !self.watches_keys_of(secret) && self.patterns.is_empty() => "it is not watched".to_owned(),
                Pinning::WithSecrets => return None,
                _ => NotPinned::NoRightToSecrets.to_string(),
            };
            Some(Problem::new(PIN, format!("{secret} is not pinned, since {cause}")))
        };
        named.into_iter().flat_map(Entries::keys).filter_map(warning).collect()
    }
}
