//! The record of which refreshes are owed, and the goal that it is compared with. The record is stored outside the pod,
//! so that any replica can go on from it.
//!
//! A change gets one pass over the dependents at once. If the program is restarted for it, it gets a second pass after
//! the restart, since the first one may have met outdated caches.
//!
//! A field that is added to this format needs a default, so that the records of earlier releases still open.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    model::{
        digest::{Digest, Hasher},
        snapshot::Snapshot,
        source::Source,
    },
    policy::{keys::Keys, peers::Marks, watched::Watched},
};

const MAX_PASSES: usize = 4;

pub type KeySet = BTreeSet<String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// The config whose refreshes are done, or are noted below.
    values: KeyDigests,
    /// Differs for each change that was taken on.
    change: Digest,
    /// The newest is last, and runs first. So a quick refresh never waits for a slow one.
    passes: Vec<Pass>,
    after_restart: KeySet,
    /// If set, the restart that `after_restart` waits for has not begun while the workload has this template.
    template: Option<Digest>,
    /// Keys that had other values while the refresh was held. The program reads those by itself, so some dependents
    /// may show them. They need a pass even if the edit was undone.
    #[serde(default, skip_serializing_if = "KeySet::is_empty")]
    unsettled: KeySet,
}

/// One walk through the dependents that some keys concern, in the order of their names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pass {
    pub keys: KeySet,
    /// Both passes of a change share this, and so give one Event.
    pub change: Digest,
    /// The last dependent that was dealt with.
    pub cursor: Option<String>,
    pub refreshed: u32,
    pub refused: u32,
}

impl Ledger {
    /// For dependents that are taken to show `values` already. The pod was restarted for `restarted_for`.
    pub fn new(values: KeyDigests, restarted_for: KeySet) -> Self {
        Self { change: digest(&values, Digest::default()), values, after_restart: restarted_for, ..Self::default() }
    }

    /// The keys whose values differ from those that were taken on, or that only one side has.
    fn changed_keys(&self, goal: &RefreshGoal) -> KeySet {
        let keys = self.values.keys().chain(goal.values.keys()).filter(|key| !goal.ignored.matches(key));
        keys.filter(|key| self.values.get(*key) != goal.values.get(*key)).cloned().collect()
    }

    /// The keys that need a pass which has not been noted yet, leaving aside the pass after a restart.
    pub fn due_keys(&self, goal: &RefreshGoal) -> KeySet {
        &self.changed_keys(goal) | &self.unsettled
    }

    /// Whether some dependent may not show the live config yet, leaving aside the pass after a restart.
    pub fn owes(&self, goal: &RefreshGoal) -> bool {
        !self.due_keys(goal).is_empty() || !self.passes.is_empty()
    }

    /// Notes that the program has seen `goal`, and the errors in the `faulty` keys, while no refresh may run.
    pub fn note_held(&mut self, goal: &RefreshGoal, faulty: &KeySet) {
        self.unsettled = &self.due_keys(goal) | faulty;
        shorten(&mut self.unsettled, goal);
    }

    /// Notes the passes that `goal` calls for. Doing so again with the same goal changes nothing.
    pub fn take_on(&mut self, goal: &RefreshGoal) {
        let (changed, mut due) = (self.changed_keys(goal), self.due_keys(goal));
        let is_a_new_change = !due.is_empty();
        if self.is_restarted(goal.restart) {
            due.append(&mut self.after_restart);
        }
        if is_a_new_change {
            // An ignored key keeps its value here, so that it is no change when it counts again.
            self.values.retain(|key, _| goal.ignored.matches(key));
            self.values.extend(goal.values.clone());
            self.unsettled.clear();
            self.change = digest(&self.values, self.change);
            self.await_a_restart(changed, goal);
        }
        if goal.restart == RestartState::Outstanding {
            self.await_a_restart(goal.outdated.clone(), goal);
        }
        if !due.is_empty() {
            self.add_pass(due, goal);
        }
    }

    fn is_restarted(&self, restart: RestartState) -> bool {
        match restart {
            RestartState::Outstanding => false,
            RestartState::Done => true,
            RestartState::RolledOut(template) => self.template != Some(template),
        }
    }

    fn await_a_restart(&mut self, mut changed: KeySet, goal: &RefreshGoal) {
        changed.retain(|key| goal.restarts_for.is_relevant(key, Marks::default()));
        if changed.is_empty() {
            return;
        }
        self.template = match goal.restart {
            RestartState::Done => return,
            RestartState::Outstanding => None,
            RestartState::RolledOut(template) => Some(template),
        };
        self.after_restart.append(&mut changed);
        shorten(&mut self.after_restart, goal);
    }

    fn add_pass(&mut self, mut keys: KeySet, goal: &RefreshGoal) {
        for earlier in &mut self.passes {
            earlier.keys.retain(|key| !keys.contains(key));
        }
        self.passes.retain(|earlier| !earlier.keys.is_empty());
        if self.passes.len() >= MAX_PASSES {
            keys.extend(self.passes.pop().into_iter().flat_map(|newest| newest.keys));
        }
        shorten(&mut keys, goal);
        self.passes.push(Pass { keys, change: self.change, ..Pass::default() });
    }

    /// The pass to work on.
    pub fn next_pass(&self) -> Option<&Pass> {
        self.passes.last()
    }

    /// Moves the next pass on, past the dependent of this name.
    pub fn note_progress(&mut self, name: String, was_refused: bool) {
        let Some(pass) = self.passes.last_mut() else { return };
        pass.cursor = Some(name);
        let count = if was_refused { &mut pass.refused } else { &mut pass.refreshed };
        *count = count.saturating_add(1);
    }

    /// Takes the next pass off the ledger, once it has reached the last dependent.
    pub fn finish_pass(&mut self) -> Option<Pass> {
        self.passes.pop()
    }
}

fn digest(values: &KeyDigests, earlier: Digest) -> Digest {
    let mut hasher = Hasher::default();
    for (key, value) in values {
        hasher.add(key).add(value);
    }
    hasher.add(earlier).finish()
}

/// Replaces too many keys by their globs, which concern the same dependents and more.
fn shorten(keys: &mut KeySet, goal: &RefreshGoal) {
    if keys.iter().map(String::len).sum::<usize>() > MAX_NAME_BYTES {
        *keys = keys.iter().filter_map(|key| goal.keys.pattern_for(key)).collect();
    }
}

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

pub(super) fn key_digests(live: &Snapshot, keys: &Keys, watched: &Watched) -> KeyDigests {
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
