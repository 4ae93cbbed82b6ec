//! The changes that a Secret may go through when its producer changes. Only the cluster can confirm them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    install::Side,
    producer::{Producer, UncertainKeys},
};
use crate::{
    decide::{assessment::Assessment, input::ObservedSource},
    model::{
        digest::Digest,
        key_reference::KeyReference,
        snapshot::{Entry, Snapshot},
        source::Source,
    },
    policy::{Policy, peers::Marks},
};

/// Stands for a key whose name the manifests do not show, and for the wildcards of a glob.
const SOME_KEY: &str = "x";

/// A producer that is new, changed or removed.
pub struct UncertainChange<'a> {
    secret: Source,
    /// Such as `sealedsecret/creds changed`.
    event: String,
    keys: UncertainKeys<'a>,
    /// The keys that the producer no longer writes.
    lost: BTreeSet<&'a str>,
    /// Kubernetes deletes the Secret along with its owner.
    is_deleted: bool,
    /// Set if only the producer shows which of Reloader's annotations the Secret has.
    marks: Option<Marks>,
}

/// The changes to the producers of the Secrets that `policy` follows.
pub fn changes<'a>(old: &Side<'a>, new: &Side<'a>, policy: &Policy) -> Vec<UncertainChange<'a>> {
    let mut found = Vec::new();
    for secret in policy.sources.keys() {
        let (before, after) = (old.producers(secret), new.producers(secret));
        let is_in_the_manifests = new.content(secret).is_some();
        for title in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let any_key = |what: &str, producer: &Producer<'_>| UncertainChange {
                secret: secret.clone(),
                event: format!("{title} {what}"),
                keys: UncertainKeys::Any,
                lost: BTreeSet::new(),
                is_deleted: false,
                marks: (!is_in_the_manifests).then_some(producer.marks),
            };
            found.extend(match (before.get(title), after.get(title)) {
                (Some(was), Some(is)) => is.changes_since(was).map(|keys| UncertainChange {
                    keys,
                    lost: is.keys_lost_since(was),
                    ..any_key("changed", is)
                }),
                (None, Some(is)) => Some(any_key("is new", is)),
                (Some(was), None) => {
                    let is_deleted = was.owns_the_secret && after.is_empty() && !is_in_the_manifests;
                    Some(UncertainChange { is_deleted, ..any_key("is removed", was) })
                }
                (None, None) => None,
            });
        }
    }
    found
}

impl UncertainChange<'_> {
    /// Rewrites the sources from before and after, as if every value that may change did.
    pub fn suppose(&self, policy: &Policy, [before, after]: [&mut BTreeMap<&Source, ObservedSource>; 2]) {
        let changed = self.keys_to_change(policy);
        self.write(before, &changed, b"before");
        self.write(after, &changed, b"after");
        if let Some(live) = after.get_mut(&self.secret) {
            let keys = live.sighting.keys.take().filter(|_| !self.is_deleted);
            live.sighting.keys = keys.map(|keys| keys.iter().filter(|(key, _)| !self.lost.contains(key)).collect());
        }
        if self.keys == UncertainKeys::Any {
            self.refer_to_some_key(policy, before);
            self.refer_to_some_key(policy, after);
        }
    }

    /// If any key may change, this is one for each way in which a key can be watched.
    fn keys_to_change(&self, policy: &Policy) -> BTreeSet<String> {
        if let UncertainKeys::Only(keys) = &self.keys {
            return keys.iter().map(|key| (*key).to_owned()).collect();
        }
        let mut keys = BTreeSet::from([SOME_KEY.to_owned()]);
        let rules = policy.sources.get(&self.secret).into_iter().flat_map(|watched| &watched.rules);
        keys.extend(rules.flat_map(|rule| rule.keys.patterns()).map(|glob| glob.replace(['*', '?'], SOME_KEY)));
        keys.extend(policy.uses_of(&self.secret).flat_map(|by| by.keys.iter().flatten()).map(|(key, _)| key.clone()));
        keys
    }

    fn write(&self, sources: &mut BTreeMap<&Source, ObservedSource>, keys: &BTreeSet<String>, value: &[u8]) {
        let Some(live) = sources.get_mut(&self.secret) else { return };
        let others = live.sighting.keys.take().unwrap_or_default();
        let written = keys.iter().map(|key| (key.as_str(), Entry::of(value, false)));
        let unchanged = others.iter().filter(|(key, _)| !keys.contains(*key));
        live.sighting.keys = Some(unchanged.chain(written).collect::<Snapshot>());
        live.marks = self.marks.unwrap_or(live.marks);
    }

    /// A reference keeps only a digest of its key's name, so each gets a twin that names a key which does change.
    fn refer_to_some_key(&self, policy: &Policy, sources: &mut BTreeMap<&Source, ObservedSource>) {
        let Some(watched) = policy.sources.get(&self.secret) else { return };
        for live in sources.values_mut() {
            let to_the_secret = live.references.iter().filter(|it| watched.referred.contains_key(&it.key));
            let twins = to_the_secret.map(|it| KeyReference { key: Digest::of(SOME_KEY), ..it.clone() });
            live.references.extend(twins.collect::<Vec<_>>());
        }
    }

    /// What to tell the reader, given what the sidecar made of the supposed change. `None` if it took no notice.
    pub fn note(&self, supposed: &Assessment) -> Option<String> {
        let Self { event, secret, .. } = self;
        let is_missing = supposed.missing.iter().any(|missing| missing.source == *secret);
        let noticed =
            |key: &&str| is_missing || supposed.work.changes.get(secret).is_some_and(|it| it.index_of(key).is_some());
        match &self.keys {
            _ if !is_missing && !supposed.work.changes.contains_key(secret) => None,
            _ if self.is_deleted => Some(format!("{event}, and {secret} is deleted with it")),
            UncertainKeys::Any => Some(format!("{event}, so {secret} may change")),
            UncertainKeys::Only(keys) => {
                let keys: Vec<&str> = keys.iter().copied().filter(noticed).collect();
                (!keys.is_empty()).then(|| format!("{event}, so {secret} may change: {}", keys.join(", ")))
            }
        }
    }
}
