//! The objects from which a controller makes a Secret: `SealedSecret` and `ExternalSecret`.
//!
//! The manifests show when such an object changes, but not whether the Secret's values do.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{manifest::ManifestObject, model::source::Source, policy::peers::Marks};

const SEALED_WITHOUT_OWNER: &str = "sealedsecrets.bitnami.com/skip-set-owner-references";

/// The keys of a Secret that may get other values.
#[derive(PartialEq)]
pub enum UncertainKeys<'a> {
    Any,
    Only(BTreeSet<&'a str>),
}

/// One object that produces a Secret.
pub struct Producer<'a> {
    pub secret: Source,
    /// Reloader's annotations, as the Secret gets them.
    pub marks: Marks,
    /// If so, Kubernetes deletes the Secret along with this object.
    pub owns_the_secret: bool,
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
    pub fn keys_lost_since(&self, old: &Self) -> BTreeSet<&'a str> {
        if !self.owns_the_secret || self.has_a_template || self.has_unnamed_keys {
            return BTreeSet::new();
        }
        old.by_key.keys().copied().filter(|key| !self.by_key.contains_key(key)).collect()
    }

    /// `None` if nothing has changed that decides the Secret's values.
    pub fn changes_since(&self, old: &Self) -> Option<UncertainKeys<'a>> {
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
