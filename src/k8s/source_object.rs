//! A ConfigMap or Secret as the API server sends it. It is digested straight from its JSON, one value at a time.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;

use super::{budget::Size, error::Error, managed_fields::ManagedFields, string_map::StringMap};
use crate::{
    decide::{baseline::timeline::Sighting, input::ObservedSource},
    model::{
        clock::Time,
        key_reference::{FindReferences, KeyReference, MAX_REFERENCES},
        objects::Annotations,
        snapshot::{Entry, Snapshot},
        source::SourceKind,
    },
    policy::{
        audience::{ALLOW_NAMESPACES, Audience},
        keys::Keys,
        peers::Marks,
        validate::SyntaxCheck,
    },
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct SourceObject<'a> {
    metadata: Meta<'a>,
    immutable: bool,
    data: StringMap<'a>,
    binary_data: StringMap<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Meta<'a> {
    uid: String,
    resource_version: String,
    creation_timestamp: Option<Time>,
    labels: StringMap<'a>,
    annotations: StringMap<'a>,
    managed_fields: ManagedFields<'a>,
}

impl SourceObject<'_> {
    /// Counts the keys, and takes no memory to do so.
    pub fn size(&self) -> Result<Size, Error> {
        let mut size = Size::default();
        for map in [self.data, self.binary_data] {
            map.for_each(|key, _| {
                size.add(&key);
                Ok(())
            })?;
        }
        Ok(size)
    }

    /// `yaml` picks the keys that are also compared as YAML, and `validated` those whose syntax is checked.
    pub fn digest(&self, kind: SourceKind, yaml: &Keys, validated: &Keys) -> Result<ObservedSource, Error> {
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
            writers,
            syntax,
            ..ObservedSource::default()
        })
    }

    /// The references in the keys that `referring` picks, up to one past the limit.
    pub fn references(
        &self,
        kind: SourceKind,
        referring: &Keys,
        find: FindReferences,
    ) -> Result<Vec<KeyReference>, Error> {
        let mut found = Vec::new();
        self.data.for_each(|key, value| {
            if referring.matches(&key) && found.len() <= MAX_REFERENCES {
                let text = value.decode()?;
                if kind == SourceKind::Secret {
                    let bytes = STANDARD.decode(text.as_bytes()).map_err(|_| Error::Decode(0))?;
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

    /// A copy of a ConfigMap's `data`.
    pub fn data(&self) -> Result<BTreeMap<String, String>, Error> {
        select(self.data, |_| true)
    }

    /// The values of a Secret's keys that `wanted` picks, as text.
    pub fn secret_data(&self, wanted: impl Fn(&str) -> bool) -> Result<BTreeMap<String, String>, Error> {
        let mut data = select(self.data, wanted)?;
        for value in data.values_mut() {
            let bytes = STANDARD.decode(value.as_bytes()).map_err(|_| Error::Decode(0))?;
            *value = String::from_utf8_lossy(&bytes).into_owned();
        }
        Ok(data)
    }

    /// A copy of the labels whose names `wanted` picks.
    pub fn labels(&self, wanted: impl Fn(&str) -> bool) -> Result<BTreeMap<String, String>, Error> {
        select(self.metadata.labels, wanted)
    }

    pub fn audience(&self) -> Result<Audience, Error> {
        let mut annotations = select(self.metadata.annotations, |name| name == ALLOW_NAMESPACES)?;
        Ok(Audience(annotations.remove(ALLOW_NAMESPACES).unwrap_or_default()))
    }

    fn snapshot(&self, kind: SourceKind, yaml: &Keys, syntax: &mut SyntaxCheck) -> Result<Snapshot, Error> {
        let mut entries = Vec::new();
        for (map, is_base64) in [(self.data, kind == SourceKind::Secret), (self.binary_data, true)] {
            map.for_each(|key, value| {
                let text = value.decode()?;
                let decoded = is_base64.then(|| STANDARD.decode(text.as_bytes())).transpose();
                let decoded = decoded.map_err(|_| Error::Decode(0))?;
                let bytes = decoded.as_deref().unwrap_or(text.as_bytes());
                syntax.take(&key, bytes);
                let entry = Entry::of(bytes, yaml.matches(&key));
                entries.push((key, entry));
                Ok(())
            })?;
        }
        Ok(entries.into_iter().collect())
    }

    fn marks(&self) -> Result<Marks, Error> {
        let annotations: Annotations = select(self.metadata.annotations, Marks::reads)?;
        Ok(Marks::of(&annotations))
    }
}

fn select(map: StringMap<'_>, wanted: impl Fn(&str) -> bool) -> Result<BTreeMap<String, String>, Error> {
    let mut selected = BTreeMap::new();
    map.for_each(|key, value| {
        if wanted(&key) {
            selected.insert(key.into_owned(), value.decode()?.into_owned());
        }
        Ok(())
    })?;
    Ok(selected)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::error::decode;

    fn digest(kind: SourceKind, json: &str) -> Result<ObservedSource, Error> {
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
    fn the_size_counts_text_and_binary_keys() {
        let object: SourceObject<'_> = decode(br#"{"data": {"ab": "1"}, "binaryData": {"cde": "aGk="}}"#).unwrap();
        assert_eq!(object.size().unwrap(), Size { keys: 2, name_bytes: 5 });
    }

    #[test]
    fn a_malformed_object_is_an_error_that_quotes_nothing() {
        for json in [r#"{"data": "canary"}"#, r#"{"data": {"a": ["canary"]}}"#, r#"{"data": {"a": "canary!"}}"#] {
            let error = digest(SourceKind::Secret, json).unwrap_err();
            assert!(matches!(error, Error::Decode(_)), "{error}");
        }
    }
}
