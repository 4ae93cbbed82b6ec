//! What is known of the sources now. Nothing here depends on a pod, so one copy can serve many.

use std::{collections::BTreeMap, time::Duration};

use super::{
    contacts::WatchHealth,
    dependency::DependencyPod,
    input::{ObservedSource, Trouble, WatchSubject},
    work::Authors,
};
use crate::{
    model::{
        checksum::checksum,
        clock::Time,
        digest::{Digest, Hasher},
        finding::Finding,
        snapshot::Snapshot,
        source::Source,
    },
    policy::Policy,
};

const LONG_GONE: Duration = Duration::from_mins(1);

/// The latest state of each source that can be read, and the state of its watch.
#[derive(Default)]
pub struct KnownSources {
    live: BTreeMap<Source, ObservedSource>,
    /// Since when each source is known not to exist.
    absent_since: BTreeMap<Source, Time>,
    pub watch_health: WatchHealth,
    /// The pods of the policy's dependency, from when they are listed until they no longer matter.
    pub dependency_pods: Option<Vec<DependencyPod>>,
}

/// The relevant keys of one policy, as they are live.
pub struct LiveDigests {
    /// The value for `reroll/checksum`.
    pub checksum: String,
    /// Unlike the checksum it covers paths, and it must be keyed before it is stored.
    pub fingerprint: Digest,
}

impl KnownSources {
    pub fn get(&self, source: &Source) -> Option<&ObservedSource> {
        self.live.get(source)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Source, &ObservedSource)> {
        self.live.iter()
    }

    pub fn authors(&self) -> Authors {
        self.live.iter().map(|(source, live)| (source.clone(), live.writers.clone())).collect()
    }

    pub fn observe(&mut self, source: Source, live: ObservedSource, now: Time) {
        self.watch_health.hear(WatchSubject::Source(source.clone()), now);
        if live.sighting.keys.is_some() {
            self.absent_since.remove(&source);
        } else {
            self.absent_since.entry(source.clone()).or_insert(now);
        }
        self.live.insert(source, live);
    }

    /// Notes that a list of names showed the source, whatever its own watch last said.
    pub fn note_existence(&mut self, source: &Source) {
        self.absent_since.remove(source);
    }

    pub fn fail(&mut self, subject: WatchSubject, trouble: Trouble) {
        if let (WatchSubject::Source(source), Trouble::Denied(_) | Trouble::Unreadable(_)) = (&subject, &trouble) {
            self.live.remove(source);
        }
        self.watch_health.fail(subject, trouble);
    }

    /// Keeps the findings only if they are about the version that is live.
    pub fn note_findings(&mut self, source: &Source, version: &str, findings: Vec<Finding>) {
        if let Some(live) = self.live.get_mut(source).filter(|live| live.sighting.version == version) {
            live.findings = Some(findings);
        }
    }

    /// Forgets all that `policy` does not watch.
    pub fn keep_only(&mut self, policy: &Policy) {
        self.live.retain(|source, _| policy.sources.contains_key(source));
        self.absent_since.retain(|source, _| policy.sources.contains_key(source));
        self.watch_health.retain(|subject| match subject {
            WatchSubject::Source(source) => policy.sources.contains_key(source),
            WatchSubject::Names(kind) => policy.patterns.iter().any(|pattern| pattern.kind == *kind),
            WatchSubject::Dependency => policy.dependency.is_some(),
            _ => false,
        });
    }

    pub fn observe_dependency(&mut self, pods: Option<Vec<DependencyPod>>) {
        self.watch_health.recover(&WatchSubject::Dependency);
        self.dependency_pods = pods;
    }

    pub fn has_trouble(&self, source: &Source) -> bool {
        self.watch_health.trouble(&WatchSubject::Source(source.clone())).is_some()
    }

    /// Whether reading it failed in a way that does not pass by itself.
    pub fn is_refused(&self, source: &Source) -> bool {
        let trouble = self.watch_health.trouble(&WatchSubject::Source(source.clone()));
        matches!(trouble, Some(Trouble::Denied(_) | Trouble::Unreadable(_)))
    }

    /// Whether its latest state is known, and is sure to be the live one.
    pub fn is_up_to_date(&self, source: &Source, now: Time) -> bool {
        self.live.contains_key(source) && !self.watch_health.is_out_of_touch(&WatchSubject::Source(source.clone()), now)
    }

    pub fn is_long_gone(&self, source: &Source, now: Time) -> bool {
        self.absent_since.get(source).is_some_and(|since| now >= *since + LONG_GONE)
    }

    pub fn digest(&self, policy: &Policy) -> LiveDigests {
        let (mut shares, mut fingerprint) = (Vec::new(), Hasher::default());
        for (source, watched) in policy.sources.iter().filter(|(_, watched)| !watched.is_only_checked()) {
            let Some(live) = self.live.get(source) else { continue };
            let Some(keys) = &live.sighting.keys else { continue };
            let digest = keys.digest(|key| watched.is_relevant(key, live.marks) || watched.is_referred_to(key));
            fingerprint.add(source.to_string()).add(digest);
            // The program writes these itself, so they stay out of the checksum. Their loss is an edit all the same.
            for generated in &watched.generated {
                let is_set = keys.get(&generated.key).is_some_and(|entry| entry.bytes != Digest::of(""));
                fingerprint.add([u8::from(is_set)]);
            }
            shares.push((source, live.uid.as_str(), digest));
        }
        // The checksums that are on workloads already have this share, and must stay the same.
        if let Some(main) = policy.main_source.as_ref().filter(|main| !policy.watches_keys_of(main)) {
            shares.push((main, "", Snapshot::default().digest(|_| false)));
            shares.sort_by_key(|(source, ..)| *source);
        }
        LiveDigests { checksum: checksum(shares), fingerprint: fingerprint.finish() }
    }
}
