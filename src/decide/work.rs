//! What it takes to deliver a change: each stale container's own action, gathered into one rollout and some reloads.

use std::collections::{BTreeMap, BTreeSet};

use super::staleness::{Difference, Staleness};
use crate::{
    model::source::Source,
    policy::{
        action::{Action, Reload},
        containers::Actions,
        uses::Frozen,
    },
};

/// The keys that changed, by source. No keys means that the pod is unsure what it started with.
pub type Changes = BTreeMap<Source, BTreeSet<String>>;

/// Whom a reload is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Receiver {
    /// The containers that `reroll/action` reaches.
    Default,
    /// One that has an entry in `reroll/containers`.
    Container(String),
}

impl Receiver {
    /// The receiver that the container belongs to, with its reload. `None` if its action is no reload.
    pub fn of<'a>(container: &str, actions: Actions<'a>) -> Option<(Self, &'a Reload)> {
        let reload = actions.of(container).reload()?;
        let has_its_own = actions.own.contains_key(container);
        Some((if has_its_own { Self::Container(container.to_owned()) } else { Self::Default }, reload))
    }

    /// Such as "SIGHUP to nginx in the container web".
    pub fn describe(&self, reload: &Reload) -> String {
        match self {
            Self::Default => reload.to_string(),
            Self::Container(name) => format!("{reload} in the container {name}"),
        }
    }
}

/// Why a change needs a rollout.
#[derive(Clone, Debug, PartialEq)]
pub enum RolloutCause {
    /// That is the container's action.
    Chosen,
    /// The container's action is a reload, which cannot deliver the key.
    Frozen(Frozen),
    /// The reload in `reroll/action` does not reach this container.
    OutOfReach(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReloadWork {
    pub reload: Reload,
    pub changes: Changes,
}

/// All that is needed to bring one pod up to date.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// Every change that the rollout, the reloads and the report are for.
    pub changes: Changes,
    pub rollout: Option<RolloutCause>,
    pub reloads: BTreeMap<Receiver, ReloadWork>,
    /// Receivers of which some mounted file does not yet hold what its source holds.
    pub lagging: BTreeSet<Receiver>,
    /// Whether a container with the action `report` is stale.
    pub report: bool,
    /// Sources that were stale when they could last be read. The change may have been undone since.
    pub unconfirmed: BTreeSet<Source>,
    /// The kubelet gave the pod files of this source that were already outdated, and still serves them.
    pub undelivered: Option<Source>,
}

impl Work {
    /// Whether the pod runs the live config.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.unconfirmed.is_empty()
    }

    /// Adds what has changed in a source that is known to be up to date.
    pub(super) fn add(&mut self, source: &Source, staleness: &Staleness<'_>, actions: Actions<'_>) {
        for difference in &staleness.differences {
            self.add_difference(source, difference, actions);
        }
        let lagging = staleness.lagging.iter().filter_map(|container| Receiver::of(container, actions));
        self.lagging.extend(lagging.map(|(receiver, _)| receiver));
        if staleness.undelivered {
            self.undelivered = Some(source.clone());
        }
    }

    fn add_difference(&mut self, source: &Source, difference: &Difference<'_>, actions: Actions<'_>) {
        let Difference { container, key, frozen } = *difference;
        note(&mut self.changes, source, key);
        match (Receiver::of(container, actions), frozen) {
            (Some((receiver, reload)), None) => {
                let new = || ReloadWork { reload: reload.clone(), changes: Changes::new() };
                note(&mut self.reloads.entry(receiver).or_insert_with(new).changes, source, key);
            }
            (Some(_), Some(frozen)) => self.need_rollout(|| RolloutCause::Frozen(frozen)),
            (None, _) if *actions.of(container) == Action::Report => self.report = true,
            (None, Some(frozen)) if actions.is_out_of_reach(container) => {
                self.need_rollout(|| RolloutCause::Frozen(frozen));
            }
            (None, None) if actions.is_out_of_reach(container) => {
                self.need_rollout(|| RolloutCause::OutOfReach(container.to_owned()));
            }
            (None, _) => self.need_rollout(|| RolloutCause::Chosen),
        }
    }

    fn need_rollout(&mut self, cause: impl FnOnce() -> RolloutCause) {
        self.rollout.get_or_insert_with(cause);
    }
}

fn note(changes: &mut Changes, source: &Source, key: Option<&str>) {
    changes.entry(source.clone()).or_default().extend(key.map(str::to_owned));
}
