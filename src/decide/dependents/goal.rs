//! What the dependents should have been refreshed for.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{
        digest::{Digest, Hasher},
        snapshot::Snapshot,
        source::Source,
    },
    policy::{keys::Keys, watched::Watched},
};

/// The ledger must fit in an annotation. Once the keys of one glob have more bytes than this, they are tracked as one.
pub(super) const MAX_NAME_BYTES: usize = 8 << 10;

/// A short digest of each key's value. A key may be a glob, which stands for all the keys that it matches.
pub type KeyDigests = BTreeMap<String, String>;

/// The live config, and what it takes to decide on the refreshes for it.
#[derive(Clone, Debug, PartialEq)]
pub struct RefreshGoal {
    pub source: Source,
    pub values: KeyDigests,
    /// The names and globs that `values` was picked by.
    pub keys: Keys,
    /// The keys that were left out of `values` because `reroll/ignore` names them.
    pub ignored: Keys,
    /// The keys for which the program is restarted.
    pub restarts_for: Watched,
    pub restart: RestartState,
    /// The keys that this pod runs with another value of. They can be as the ledger has them, if an edit was undone.
    pub outdated: BTreeSet<String>,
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

pub(super) fn values(live: &Snapshot, keys: &Keys, watched: &Watched) -> KeyDigests {
    let mut by_pattern: BTreeMap<String, Vec<(&str, Digest)>> = BTreeMap::new();
    for (key, entry) in live.iter().filter(|(key, _)| !watched.ignores(key)) {
        if let Some(pattern) = keys.pattern_for(key) {
            by_pattern.entry(pattern).or_default().push((key, entry.meaning.unwrap_or(entry.bytes)));
        }
    }
    let short = |digest: Digest| format!("{digest:.16}");
    let mut values = KeyDigests::new();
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
