//! What the dependents should have been refreshed for.

use std::collections::BTreeMap;

use crate::{
    decide::sources::KnownSources,
    model::{
        digest::{Digest, Hasher},
        snapshot::Snapshot,
        source::Source,
    },
    policy::{Policy, action::Action, dependents::Dependents, keys::Keys, watched::Watched},
};

/// The ledger must fit in an annotation. Once the keys of one glob have more bytes than this, they are tracked as one.
pub(super) const MAX_NAME_BYTES: usize = 8 << 10;

/// A short digest of each key's value. A key may be a glob, which stands for all the keys that it matches.
pub type Values = BTreeMap<String, String>;

/// The live config, and what it takes to decide on the refreshes for it.
#[derive(Clone, Debug, PartialEq)]
pub struct RefreshGoal {
    pub source: Source,
    pub values: Values,
    /// The names and globs that `values` was picked by.
    pub keys: Keys,
    /// The keys for which the program is restarted.
    pub restarts_for: Watched,
    pub restart: RestartState,
}

/// What one pod can tell of restarts that are still to come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RestartState {
    /// This pod needs one, or a rollout is under way.
    Outstanding,
    /// This is the only replica, and it is up to date.
    Done,
    /// All replicas have the template with this digest. Another one may be stale all the same, and not have patched yet.
    RolledOut(Digest),
}

impl RefreshGoal {
    /// `None` if nothing is to be refreshed, or the source cannot be read or does not exist.
    pub(in crate::decide) fn of(policy: &Policy, sources: &KnownSources, restart: RestartState) -> Option<Self> {
        let Dependents { source, keys, .. } = policy.refreshed_dependents()?;
        let mut restarts_for = policy.sources.get(source)?.clone();
        let values = values(sources.get(source)?.sighting.keys.as_ref()?, keys, &restarts_for);
        restarts_for.ignored.extend(picked_up(policy, sources, source).into_iter().flat_map(Keys::patterns));
        Some(Self { source: source.clone(), values, keys: keys.clone(), restarts_for, restart })
    }
}

/// The keys of `source` that need no restart under `reroll/action: refresh`.
pub(in crate::decide) fn picked_up<'a>(
    policy: &'a Policy,
    sources: &KnownSources,
    source: &Source,
) -> Option<&'a Keys> {
    let dependents = policy.dependents.as_ref().filter(|dependents| dependents.source == *source)?;
    let condition = &dependents.picked_up_if;
    let is_met = sources.get(&condition.source)?.sighting.keys.as_ref()?.get(&condition.key).is_some();
    (is_met && policy.settings.action == Action::Refresh).then_some(&dependents.picked_up)
}

pub(super) fn values(live: &Snapshot, keys: &Keys, watched: &Watched) -> Values {
    let mut by_pattern: BTreeMap<String, Vec<(&str, Digest)>> = BTreeMap::new();
    for (key, entry) in live.iter().filter(|(key, _)| !watched.ignores(key)) {
        if let Some(pattern) = keys.pattern_for(key) {
            by_pattern.entry(pattern).or_default().push((key, entry.meaning.unwrap_or(entry.bytes)));
        }
    }
    let short = |digest: Digest| format!("{digest:.16}");
    let mut values = Values::new();
    for (pattern, entries) in by_pattern {
        if entries.iter().map(|(key, _)| key.len()).sum::<usize>() <= MAX_NAME_BYTES {
            values.extend(entries.into_iter().map(|(key, digest)| (key.to_owned(), short(digest))));
            continue;
        }
        let mut all = Hasher::default();
        for (key, digest) in entries {
            all.add(key).add(digest);
        }
        values.insert(pattern, short(all.finish()));
    }
    values
}
