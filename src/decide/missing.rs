//! Sources and keys that the pod needs, and that are not there. A new pod would not start without them.

use std::collections::BTreeMap;

use super::{
    baseline::{Baseline, timeline::Timeline},
    sources::KnownSources,
};
use crate::{
    model::source::Source,
    policy::{Policy, uses::Lack},
};

/// One source that is missing, or lacks a key.
#[derive(Clone, Debug, PartialEq)]
pub struct Missing {
    pub source: Source,
    /// `None` if the whole source is missing.
    pub key: Option<String>,
    /// False for a source that never existed, or that only a reference names. A pod starts without it.
    pub holds: bool,
    /// Nothing but a reference names it. It may also have lost the label that the program looks for.
    pub is_referred_to: bool,
    /// The same in every replica, and different when the same thing goes missing again.
    pub occurrence: String,
}

/// Finds what is missing, and remembers since which version of its source.
#[derive(Default)]
pub struct MissingTracker {
    since_version: BTreeMap<Source, String>,
}

impl MissingTracker {
    pub(super) fn find(&mut self, policy: &Policy, sources: &KnownSources, baseline: &Baseline) -> Vec<Missing> {
        let mut found = Vec::new();
        for (source, watched) in &policy.sources {
            let Some(live) = sources.get(source) else { continue };
            let keys = live.sighting.keys.as_ref();
            let missing = |key, holds, occurrence| Missing {
                source: source.clone(),
                key,
                holds,
                is_referred_to: watched.is_only_referred_to,
                occurrence,
            };
            match policy.uses_of(source).find_map(|by| by.lacks(keys)) {
                Some(Lack::Source) => found.push(missing(None, true, live.uid.clone())),
                Some(Lack::Key(key)) => {
                    let since =
                        self.since_version.entry(source.clone()).or_insert_with(|| live.sighting.version.clone());
                    found.push(missing(Some(key.to_owned()), true, since.clone()));
                }
                None if keys.is_none() && (watched.expected || source.is_path()) => {
                    let existed = baseline.sources.get(source).is_some_and(Timeline::ever_existed);
                    found.push(missing(None, existed, live.uid.clone()));
                }
                // A name that never existed may be part of a password that only looks like a reference.
                None if keys.is_none() && watched.is_only_referred_to => {
                    let existed = baseline.sources.get(source).is_some_and(Timeline::ever_existed);
                    found.extend(existed.then(|| missing(None, false, live.uid.clone())));
                }
                None => {}
            }
        }
        self.since_version.retain(|source, _| found.iter().any(|missing| missing.source == *source));
        found
    }
}
