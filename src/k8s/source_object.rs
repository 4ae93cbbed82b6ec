//! A ConfigMap or Secret as the API server sends it, with its `managedFields`: who wrote its keys, and when.
//!
//! It is digested straight from its JSON, one value at a time. Decoded into a map, the 200,000 short keys that a
//! ConfigMap can hold would take all of the sidecar's memory.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    budget::KeyCount,
    error::{ApiError, decode},
};
use crate::{
    decide::{baseline::timeline::Sighting, input::ObservedSource},
    model::{
        clock::Time,
        meta::Annotations,
        pin::{CopyNote, NOTE},
        snapshot::{Entry, FindReferences, KeyNames, KeyReference, MAX_REFERENCES, Snapshot},
        source::SourceKind,
        writers::Writers,
    },
    policy::{
        audience::{ALLOW_NAMESPACES, Audience},
        gate::SyntaxCheck,
        keys::Keys,
        peers::Marks,
    },
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct SourceObject<'a> {
    metadata: SourceMeta<'a>,
    immutable: bool,
    data: StringMap<'a>,
    binary_data: StringMap<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct SourceMeta<'a> {
    uid: String,
    resource_version: String,
    creation_timestamp: Option<Time>,
    labels: StringMap<'a>,
    annotations: StringMap<'a>,
    managed_fields: ManagedFields<'a>,
}

impl SourceObject<'_> {
    /// Counts the keys, and takes no memory to do so.
    pub fn size(&self) -> Result<KeyCount, ApiError> {
        let mut size = KeyCount::default();
        for map in [self.data, self.binary_data] {
            map.for_each(|key, _| {
                size.add(&key);
                Ok(())
            })?;
        }
        Ok(size)
    }

    /// `yaml` picks the keys that are also compared as YAML, and `validated` those whose syntax is checked.
    pub fn digest(&self, kind: SourceKind, yaml: &Keys, validated: &Keys) -> Result<ObservedSource, ApiError> {
        let meta = &self.metadata;
        // With no managers at all, nothing is known of edits. The creation would pass for the latest.
        let created = meta.creation_timestamp.filter(|_| !meta.managed_fields.is_empty());
        let edited = meta.managed_fields.last_edit().max(created);
        let mut syntax = SyntaxCheck::new(validated);
        let keys = self.snapshot(kind, yaml, &mut syntax)?;
        let (writers, keys) = (meta.managed_fields.writers(keys.names())?, Some(keys));
        Ok(ObservedSource {
            sighting: Sighting { keys, version: meta.resource_version.clone(), edited, created, blind_since: None },
            uid: meta.uid.clone(),
            marks: self.marks()?,
            immutable: self.immutable,
            is_a_hook: self.is_a_hook()?,
            writers,
            syntax,
            note: CopyNote::of(&select(meta.annotations, |name| name == NOTE)?).map(Box::new),
            ..ObservedSource::default()
        })
    }

    /// The references in the keys that `referring` picks, up to one past the limit.
    pub fn references(
        &self,
        kind: SourceKind,
        referring: &Keys,
        find: FindReferences,
    ) -> Result<Vec<KeyReference>, ApiError> {
        let mut found = Vec::new();
        self.data.for_each(|key, value| {
            if referring.matches(&key) && found.len() <= MAX_REFERENCES {
                let text = value.decode()?;
                if kind == SourceKind::Secret {
                    let bytes = STANDARD.decode(text.as_bytes()).map_err(|_| ApiError::Decode(0))?;
                    found.extend(find(kind, &key, &String::from_utf8_lossy(&bytes)));
                } else {
                    found.extend(find(kind, &key, &text));
                }
            }
            Ok(())
        })?;
        found.truncate(MAX_REFERENCES + 1);
        Ok(found)
    }

    /// The latest write to any field that the API server has dated. It dates no removal.
    pub fn last_dated_write(&self) -> Option<Time> {
        self.metadata.managed_fields.0.iter().filter_map(|manager| manager.time).max()
    }

    /// A copy of a ConfigMap's `data`.
    pub fn data(&self) -> Result<BTreeMap<String, String>, ApiError> {
        select(self.data, |_| true)
    }

    /// The values of a Secret's keys that `wanted` picks, as text.
    pub fn secret_data(&self, wanted: impl Fn(&str) -> bool) -> Result<BTreeMap<String, String>, ApiError> {
        let mut data = select(self.data, wanted)?;
        for value in data.values_mut() {
            let bytes = STANDARD.decode(value.as_bytes()).map_err(|_| ApiError::Decode(0))?;
            *value = String::from_utf8_lossy(&bytes).into_owned();
        }
        Ok(data)
    }

    /// A copy of the labels whose names `wanted` picks.
    pub fn labels(&self, wanted: impl Fn(&str) -> bool) -> Result<BTreeMap<String, String>, ApiError> {
        select(self.metadata.labels, wanted)
    }

    pub fn audience(&self) -> Result<Audience, ApiError> {
        let mut annotations = select(self.metadata.annotations, |name| name == ALLOW_NAMESPACES)?;
        Ok(Audience(annotations.remove(ALLOW_NAMESPACES).unwrap_or_default()))
    }

    fn snapshot(&self, kind: SourceKind, yaml: &Keys, syntax: &mut SyntaxCheck) -> Result<Snapshot, ApiError> {
        let mut entries = Vec::new();
        for (map, is_base64) in [(self.data, kind == SourceKind::Secret), (self.binary_data, true)] {
            map.for_each(|key, value| {
                let text = value.decode()?;
                let decoded = is_base64.then(|| STANDARD.decode(text.as_bytes())).transpose();
                let decoded = decoded.map_err(|_| ApiError::Decode(0))?;
                let bytes = decoded.as_deref().unwrap_or(text.as_bytes());
                syntax.take(&key, bytes);
                let entry = Entry::of(bytes, yaml.matches(&key));
                entries.push((key, entry));
                Ok(())
            })?;
        }
        Ok(entries.into_iter().collect())
    }

    /// Argo CD runs Helm's hooks for an install as `PreSync` hooks too. No release follows one that kubectl has made.
    fn is_a_hook(&self) -> Result<bool, ApiError> {
        if self.metadata.managed_fields.are_all_kubectls() {
            return Ok(false);
        }
        let hooks =
            select(self.metadata.annotations, |name| ["helm.sh/hook", "argocd.argoproj.io/hook"].contains(&name))?;
        let mut phases = hooks.values().flat_map(|phases| phases.split(',')).map(str::trim);
        Ok(phases.any(|phase| ["pre-install", "pre-upgrade", "pre-rollback", "PreSync"].contains(&phase)))
    }

    fn marks(&self) -> Result<Marks, ApiError> {
        let annotations: Annotations = select(self.metadata.annotations, Marks::reads)?;
        Ok(Marks::of(&annotations))
    }
}

fn select(map: StringMap<'_>, wanted: impl Fn(&str) -> bool) -> Result<BTreeMap<String, String>, ApiError> {
    let mut selected = BTreeMap::new();
    map.for_each(|key, value| {
        if wanted(&key) {
            selected.insert(key.into_owned(), value.decode()?.into_owned());
        }
        Ok(())
    })?;
    Ok(selected)
}

#[derive(Default, Deserialize)]
#[serde(bound = "'de: 'a")]
struct ManagedFields<'a>(Vec<Manager<'a>>);

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Manager<'a> {
    #[serde(rename = "manager")]
    name: String,
    time: Option<Time>,
    #[serde(rename = "fieldsV1")]
    fields: Fields<'a>,
}

/// Each has an entry `f:KEY` for every key that the manager owns.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Fields<'a> {
    #[serde(rename = "f:data")]
    data: StringMap<'a>,
    #[serde(rename = "f:binaryData")]
    binary_data: StringMap<'a>,
    #[serde(rename = "f:stringData")]
    string_data: StringMap<'a>,
}

impl<'a> Manager<'a> {
    fn key_lists(&self) -> impl Iterator<Item = StringMap<'a>> {
        let Fields { data, binary_data, string_data } = self.fields;
        [data, binary_data, string_data].into_iter().filter(|list| list.is_present())
    }
}

impl ManagedFields<'_> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn are_all_kubectls(&self) -> bool {
        !self.is_empty() && self.0.iter().all(|manager| manager.name.starts_with("kubectl"))
    }

    /// The last write by a manager that owns any key.
    fn last_edit(&self) -> Option<Time> {
        self.0.iter().filter(|manager| manager.key_lists().next().is_some()).filter_map(|manager| manager.time).max()
    }

    /// Of several managers that share a key, the one that wrote last is named.
    fn writers(&self, keys: &KeyNames) -> Result<Writers, ApiError> {
        let mut oldest_first: Vec<&Manager<'_>> = self.0.iter().filter(|manager| !manager.name.is_empty()).collect();
        oldest_first.sort_by_key(|manager| manager.time);
        let mut writers = Writers::new(keys.clone());
        for manager in oldest_first {
            for list in manager.key_lists() {
                list.for_each(|field, _| {
                    if let Some(key) = field.strip_prefix("f:") {
                        writers.note(&manager.name, key);
                    }
                    Ok(())
                })?;
            }
        }
        Ok(writers)
    }
}

/// A JSON object of strings, such as `data`, that is walked in place. One that is absent or `null` is empty.
#[derive(Clone, Copy, Default, Deserialize)]
struct StringMap<'a>(#[serde(borrow)] Option<&'a RawValue>);

/// A value that has not been decoded yet.
#[derive(Clone, Copy)]
struct RawString<'a>(&'a RawValue);

/// Borrows from the JSON, unless the string has escapes.
#[derive(Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> RawString<'a> {
    fn decode(self) -> Result<Cow<'a, str>, ApiError> {
        // Go writes an empty binary value as `null`.
        let text: Option<JsonString<'a>> = decode(self.0.get().as_bytes())?;
        Ok(text.map(|text| text.0).unwrap_or_default())
    }
}

impl<'a> StringMap<'a> {
    fn is_present(self) -> bool {
        self.0.is_some()
    }

    /// Stops at the first error.
    fn for_each(
        self,
        mut visit: impl FnMut(Cow<'a, str>, RawString<'a>) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let Some(json) = self.0 else { return Ok(()) };
        let walked = serde_json::Deserializer::from_str(json.get()).deserialize_map(EntryVisitor(&mut visit));
        walked.map_err(|error| ApiError::Decode(error.column()))
    }
}

struct EntryVisitor<'v, 'a>(&'v mut dyn FnMut(Cow<'a, str>, RawString<'a>) -> Result<(), ApiError>);

impl<'a> Visitor<'a> for EntryVisitor<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some((JsonString(key), value)) = entries.next_entry()? {
            (self.0)(key, RawString(value)).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::error::decode;

    fn digest(kind: SourceKind, json: &str) -> Result<ObservedSource, ApiError> {
        decode::<SourceObject<'_>>(json.as_bytes())?.digest(kind, &Keys::default(), &Keys::default())
    }

    #[test]
    fn values_are_digested_as_a_container_gets_them() {
        let expected = Some(Snapshot::of(&[("a", "<é\n"), ("b", "hi"), ("empty", "")]));
        let config_map = r#"{"data": {"\u0061": "\u003cé\n"}, "binaryData": {"b": "aGk=", "empty": null}}"#;
        assert_eq!(digest(SourceKind::ConfigMap, config_map).unwrap().sighting.keys, expected);
        let secret = r#"{"data": {"empty": "", "b": "aGk=", "a": "PMOpCg=="}, "binaryData": null}"#;
        assert_eq!(digest(SourceKind::Secret, secret).unwrap().sighting.keys, expected);
    }

    #[test]
    fn only_a_hook_that_runs_before_the_release_is_waited_for() {
        for (name, phases, expected) in [
            ("helm.sh/hook", "post-install, pre-upgrade", true),
            ("argocd.argoproj.io/hook", "PreSync", true),
            ("helm.sh/hook", "post-upgrade", false),
            ("argocd.argoproj.io/hook", "PostSync", false),
            ("helm.sh/hook-delete-policy", "pre-upgrade", false),
        ] {
            let json = serde_json::json!({"metadata": {"annotations": {name: phases}}}).to_string();
            assert_eq!(digest(SourceKind::Secret, &json).unwrap().is_a_hook, expected, "{json}");
        }
        for (managers, expected) in [(["helm", "kubectl-patch"], true), (["kubectl-replace", "kubectl-patch"], false)] {
            let managers = managers.map(|name| serde_json::json!({"manager": name}));
            let metadata =
                serde_json::json!({"annotations": {"helm.sh/hook": "pre-upgrade"}, "managedFields": managers});
            let json = serde_json::json!({"metadata": metadata}).to_string();
            assert_eq!(digest(SourceKind::Secret, &json).unwrap().is_a_hook, expected, "{json}");
        }
    }

    #[test]
    fn the_size_counts_text_and_binary_keys() {
        let object: SourceObject<'_> = decode(br#"{"data": {"ab": "1"}, "binaryData": {"cde": "aGk="}}"#).unwrap();
        assert_eq!(object.size().unwrap(), KeyCount { keys: 2, name_bytes: 5 });
    }

    #[test]
    fn a_malformed_object_is_an_error_that_quotes_nothing() {
        for json in [r#"{"data": "canary"}"#, r#"{"data": {"a": ["canary"]}}"#, r#"{"data": {"a": "canary!"}}"#] {
            let error = digest(SourceKind::Secret, json).unwrap_err();
            assert!(matches!(error, ApiError::Decode(_)), "{error}");
        }
    }
}
