//! The objects from which a controller makes a Secret, `SealedSecret` and `ExternalSecret`, and the changes that the
//! Secret may go through with them.
//!
//! The manifests show when such an object changes, but only the cluster shows whether the Secret's values do.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::install::Side;
use crate::{
    decide::{assessment::Assessment, input::ObservedSource},
    manifest::ManifestObject,
    model::{
        digest::Digest,
        snapshot::{Entry, KeyReference, Snapshot},
        source::Source,
    },
    policy::{Policy, peers::Marks},
};

const SEALED_WITHOUT_OWNER: &str = "sealedsecrets.bitnami.com/skip-set-owner-references";

/// The keys of a Secret that may get other values.
#[derive(PartialEq)]
enum UncertainKeys<'a> {
    Any,
    Only(BTreeSet<&'a str>),
}

/// One object that produces a Secret.
pub struct Producer<'a> {
    pub secret: Source,
    /// Reloader's annotations, as the Secret gets them.
    pub marks: Marks,
    /// If so, Kubernetes deletes the Secret along with this object.
    owns_the_secret: bool,
    /// What decides the value of each key.
    by_key: BTreeMap<&'a str, &'a Value>,
    /// What can affect any key.
    shared: Vec<Value>,
    /// A template can put the value of one key into another.
    has_a_template: bool,
    /// Whether it also writes keys that it does not name.
    has_unnamed_keys: bool,
}

impl<'a> Producer<'a> {
    /// `None` if the object produces no Secret.
    pub fn of(object: &ManifestObject<'a>) -> Option<Self> {
        match (object.api_version().split('/').next()?, object.kind) {
            ("bitnami.com", "SealedSecret") => Self::of_sealed_secret(object),
            ("external-secrets.io", "ExternalSecret") => Self::of_external_secret(object),
            _ => None,
        }
    }

    /// The Secret always gets the object's own name. The controller overwrites a name in the template.
    fn of_sealed_secret(object: &ManifestObject<'a>) -> Option<Self> {
        let spec = &object.value["spec"];
        let encrypted = spec["encryptedData"].as_object().into_iter().flatten();
        let annotations = object.strings(&["spec", "template", "metadata", "annotations"]);
        Some(Self {
            secret: Source::secret(object.name()?),
            marks: Marks::of(&annotations),
            owns_the_secret: annotations.get(SEALED_WITHOUT_OWNER).is_none_or(|value| value != "true"),
            by_key: encrypted.map(|(key, value)| (key.as_str(), value)).collect(),
            shared: vec![spec["data"].clone(), spec["template"]["data"].clone()],
            has_a_template: has_entries(&spec["template"]["data"]),
            has_unnamed_keys: !spec["data"].is_null(),
        })
    }

    /// The Secret is named in `spec.target`, and otherwise gets the object's own name.
    fn of_external_secret(object: &ManifestObject<'a>) -> Option<Self> {
        let spec = &object.value["spec"];
        let (target, template) = (&spec["target"], &spec["target"]["template"]);
        if target["creationPolicy"] == "None" {
            return None;
        }
        let name = target["name"].as_str().filter(|name| !name.is_empty()).or(object.name())?;
        let holder: &[&str] = if template.is_null() { &[] } else { &["spec", "target", "template"] };
        let entries = spec["data"].as_array().into_iter().flatten();
        let mut rest_of_spec = spec.as_object().cloned().unwrap_or_default();
        rest_of_spec.remove("data");
        // People change this annotation to have the values fetched again.
        let force_sync = object.value["metadata"]["annotations"]["force-sync"].clone();
        Some(Self {
            secret: Source::secret(name),
            marks: Marks::of(&object.strings(&[holder, &["metadata", "annotations"]].concat())),
            owns_the_secret: target["creationPolicy"].as_str().is_none_or(|policy| policy == "Owner"),
            by_key: entries.map(|entry| (entry["secretKey"].as_str().unwrap_or_default(), entry)).collect(),
            shared: vec![rest_of_spec.into(), force_sync],
            has_a_template: has_entries(&template["data"]) || !template["templateFrom"].is_null(),
            has_unnamed_keys: !spec["dataFrom"].is_null(),
        })
    }

    /// The keys that are sure to leave the Secret.
    fn keys_lost_since(&self, old: &Self) -> BTreeSet<&'a str> {
        if !self.owns_the_secret || self.has_a_template || self.has_unnamed_keys {
            return BTreeSet::new();
        }
        old.by_key.keys().copied().filter(|key| !self.by_key.contains_key(key)).collect()
    }

    /// `None` if nothing has changed that decides the Secret's values.
    fn changes_since(&self, old: &Self) -> Option<UncertainKeys<'a>> {
        let mut keys: BTreeSet<&str> = self.by_key.keys().chain(old.by_key.keys()).copied().collect();
        keys.retain(|key| self.by_key.get(key) != old.by_key.get(key));
        if self.shared != old.shared || (self.has_a_template && !keys.is_empty()) {
            return Some(UncertainKeys::Any);
        }
        (!keys.is_empty()).then_some(UncertainKeys::Only(keys))
    }
}

fn has_entries(value: &Value) -> bool {
    value.as_object().is_some_and(|entries| !entries.is_empty())
}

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
pub fn uncertain_changes<'a>(old: &Side<'a>, new: &Side<'a>, policy: &Policy) -> Vec<UncertainChange<'a>> {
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
