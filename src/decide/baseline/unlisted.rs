//! What the history of a source does not show: since when a key has counted, and when a generated key was lost.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::timeline::Timeline;
use crate::{
    model::{
        clock::Time,
        digest::{Digest, Hasher},
        snapshot::Entry,
        source::Source,
    },
    policy::{Policy, generated::GeneratedKey},
};

/// Beyond this many, the keys that no longer count are forgotten.
const MAX_REMEMBERED: usize = 1024;

/// About the keys that count although no rule of the policy lists them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unlisted {
    /// When each referred or awaited key began to count. Earlier edits are no change, or an upgrade of the sidecar
    /// and every new reference would look like one. A key stays here when its reference goes, in case it comes back.
    counted_since: BTreeMap<Digest, Time>,
    /// For each generated key, since when a start would write it. `None` while it would not.
    lacking_since: BTreeMap<Digest, Option<Time>>,
}

impl Unlisted {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `key` is the digest of the key's name.
    pub fn counted_since(&self, salt: &str, source: &Source, key: Digest) -> Time {
        self.counted_since.get(&id(salt, source, key)).copied().unwrap_or(Time::EPOCH)
    }

    /// [`Time::EPOCH`] if it was lacking at the first look already.
    pub fn lacking_since(&self, salt: &str, generated: &GeneratedKey) -> Option<Time> {
        *self.lacking_since.get(&id(salt, &generated.source, Digest::of(&generated.key)))?
    }

    /// The times at which the state of a source must stay known.
    pub fn times(&self) -> BTreeSet<Time> {
        self.counted_since.values().copied().filter(|time| *time > Time::EPOCH).collect()
    }

    /// Notes that the policy's keys count from `since`, unless they did before.
    pub fn note_counted(&mut self, salt: &str, policy: &Policy, since: Time) {
        let mut current = BTreeSet::new();
        for (source, watched) in &policy.sources {
            let keys = watched.referred.keys().copied().chain(watched.awaited.iter().map(Digest::of));
            current.extend(keys.map(|key| id(salt, source, key)));
        }
        for id in &current {
            self.counted_since.entry(*id).or_insert(since);
        }
        if self.counted_since.len() > MAX_REMEMBERED {
            self.counted_since.retain(|id, _| current.contains(id));
        }
    }

    /// Notes which generated keys the `sources` lack now.
    pub fn note_lacking(&mut self, salt: &str, policy: &Policy, sources: &BTreeMap<Source, Timeline>, now: Time) {
        for generated in policy.generated_keys().filter(|generated| sources.contains_key(&generated.source)) {
            let id = id(salt, &generated.source, Digest::of(&generated.key));
            let since = self.lacking_since.get(&id).map_or(Time::EPOCH, |before| before.unwrap_or(now));
            self.lacking_since.insert(id, a_start_would_write(generated, sources, salt).then_some(since));
        }
    }
}

/// It is stored, and a name that was taken for a reference can be a password. So it is keyed.
fn id(salt: &str, source: &Source, key: Digest) -> Digest {
    Hasher::default().add(source.to_string()).add(key).finish().keyed(salt)
}

fn a_start_would_write(generated: &GeneratedKey, sources: &BTreeMap<Source, Timeline>, salt: &str) -> bool {
    let entry = |source: &Source, key: &str| sources.get(source)?.latest()?.get(key);
    let is = |entry: Entry, value: &str| entry.bytes == Digest::of(value).keyed(salt);
    let is_lacking = entry(&generated.source, &generated.key).is_none_or(|entry| generated.or_empty && is(entry, ""));
    let is_excused = generated.unless.iter().any(|condition| {
        let is_listed = |entry| condition.values.is_empty() || condition.values.iter().any(|value| is(entry, value));
        entry(&condition.source, &condition.key).is_some_and(is_listed)
    });
    is_lacking && !is_excused
}
