//! What it takes to deliver a change: each stale container's own action, gathered into one rollout and some reloads.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    staleness::{Difference, Staleness},
    status::Doubt,
};
use crate::{
    model::{key_names::KeyNames, source::Source, writers::Writers},
    policy::{
        action::{Action, Reload},
        containers::Actions,
        uses::Frozen,
    },
};

const MAX_MANAGERS: usize = 10;

/// The keys that changed, by source. No keys means that the pod is unsure what it started with.
pub type Changes = BTreeMap<Source, KeyNames>;

/// Who wrote the keys of each source, as they are live.
pub type Authors = BTreeMap<Source, Writers>;

/// Whom a reload is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReloadReceiver {
    /// The containers that `reroll/action` reaches.
    Default,
    /// One that has an entry in `reroll/containers`.
    Container(String),
}

impl ReloadReceiver {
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

impl RolloutCause {
    fn of(difference: &Difference<'_>, actions: Actions<'_>) -> Self {
        let container = difference.container;
        let is_out_of_reach = actions.is_out_of_reach(container);
        let reload_was_meant = is_out_of_reach || actions.of(container).reload().is_some();
        match difference.frozen {
            Some(frozen) if reload_was_meant => Self::Frozen(frozen),
            None if is_out_of_reach => Self::OutOfReach(container.to_owned()),
            _ => Self::Chosen,
        }
    }
}

/// One reload, and the changes that it delivers.
#[derive(Clone, Debug, PartialEq)]
pub struct ReloadWork {
    pub reload: Reload,
    pub changes: Changes,
    /// Those that are stale.
    pub containers: BTreeSet<String>,
}

/// All that is needed to bring one pod up to date.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// Every change that the rollout, the reloads and the report are for.
    pub changes: Changes,
    pub authors: Authors,
    pub rollout: Option<RolloutCause>,
    pub reloads: BTreeMap<ReloadReceiver, ReloadWork>,
    /// Receivers of which some mounted file does not yet hold what its source holds.
    pub lagging: BTreeSet<ReloadReceiver>,
    /// Whether a container with the action `report` is stale.
    pub report: bool,
    /// Sources that were stale when they could last be read. The change may have been undone since.
    pub unconfirmed: BTreeSet<Source>,
    /// The kubelet gave the pod files of this source that were already outdated, and still serves them.
    pub undelivered: Option<Source>,
    /// Set if nothing shows that the pod has what is live. That is no reason for a restart.
    pub doubt: Option<Doubt>,
}

impl Work {
    /// Whether the pod runs the live config.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.unconfirmed.is_empty()
    }

    /// The first few field managers that wrote the changed keys.
    pub fn managers(&self) -> Vec<String> {
        let each = self.changes.iter().filter_map(|(source, keys)| Some(self.authors.get(source)?.of(keys.iter())));
        let all: BTreeSet<&str> = each.flatten().collect();
        all.into_iter().take(MAX_MANAGERS).map(str::to_owned).collect()
    }

    /// Adds what has changed in a source that is known to be up to date.
    pub(super) fn add(&mut self, source: &Source, staleness: &Staleness<'_>, actions: Actions<'_>) {
        let mut by_receiver: BTreeMap<ReloadReceiver, (&Reload, Vec<&Difference<'_>>)> = BTreeMap::new();
        for difference in &staleness.differences {
            match ReloadReceiver::of(difference.container, actions).filter(|_| difference.frozen.is_none()) {
                Some((receiver, reload)) => {
                    by_receiver.entry(receiver).or_insert((reload, Vec::new())).1.push(difference);
                }
                None if *actions.of(difference.container) == Action::Report => self.report = true,
                None if self.rollout.is_none() => self.rollout = Some(RolloutCause::of(difference, actions)),
                None => {}
            }
        }
        for (receiver, (reload, differences)) in by_receiver {
            let new = || ReloadWork { reload: reload.clone(), changes: Changes::new(), containers: BTreeSet::new() };
            let work = self.reloads.entry(receiver).or_insert_with(new);
            work.containers.extend(differences.iter().map(|difference| difference.container.to_owned()));
            work.changes.insert(source.clone(), keys_of(differences));
        }
        if !staleness.differences.is_empty() {
            self.changes.insert(source.clone(), keys_of(&staleness.differences));
        }
        let lagging = staleness.lagging.iter().filter_map(|container| ReloadReceiver::of(container, actions));
        self.lagging.extend(lagging.map(|(receiver, _)| receiver));
        if staleness.undelivered {
            self.undelivered = Some(source.clone());
        }
        if let Some(edited) = staleness.unserved_edit {
            self.doubt = Some(Doubt::EditedUnserved { source: source.clone(), edited });
        }
    }
}

fn keys_of<'a>(differences: impl IntoIterator<Item = &'a Difference<'a>>) -> KeyNames {
    differences.into_iter().filter_map(|difference| difference.key).collect::<BTreeSet<_>>().into()
}
