//! A ConfigMap or Secret in a manifest: its values as a container would get them, and the references that they hold.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    argocd::references,
    manifest::{Error, ManifestObject, decode_base64},
    model::{
        snapshot::KeyReference,
        source::{Source, SourceKind},
    },
    policy::{Policy, watched::References},
};

/// `None` if the object is no ConfigMap or Secret, or has no name.
pub fn source_of(object: &ManifestObject<'_>) -> Option<Source> {
    match (object.api_version(), object.kind) {
        ("v1", "ConfigMap") => object.name().map(Source::config_map),
        ("v1", "Secret") => object.name().map(Source::secret),
        _ => None,
    }
}

/// The field that holds base64, and the one that holds plain text. As in the API server, plain text wins.
pub fn fields(kind: SourceKind) -> [&'static str; 2] {
    if kind == SourceKind::Secret { ["data", "stringData"] } else { ["binaryData", "data"] }
}

/// The keys of a ConfigMap's or a Secret's manifest that Argo CD reads, with their values as they are written.
pub fn entries(manifest: &Value) -> impl Iterator<Item = (&String, &Value)> {
    ["data", "stringData"].into_iter().filter_map(|field| manifest[field].as_object()).flatten()
}

/// Fails at the first value that the API server would refuse.
pub fn values<'a>(object: &ManifestObject<'a>, kind: SourceKind) -> Result<BTreeMap<&'a str, Vec<u8>>, Error> {
    let [encoded, plain] = fields(kind);
    let refuse = |path: &[&str], cause: &str| object.about(path, format!("{} {cause}", path.join(": ")));
    let mut values = BTreeMap::new();
    for field in [encoded, plain] {
        let entries = &object.value[field];
        if !(entries.is_object() || entries.is_null()) {
            return Err(refuse(&[field], "must be a mapping of keys to strings"));
        }
        for (key, value) in entries.as_object().into_iter().flatten() {
            let text = value.as_str().or(value.is_null().then_some(""));
            let text = text.ok_or_else(|| refuse(&[field, key], "must be a string; put it in quotes"))?;
            let bytes = if field == plain { Some(text.into()) } else { decode_base64(text) };
            let bytes =
                bytes.ok_or_else(|| refuse(&[field, key], &format!("is not base64; plain text goes in {plain}")))?;
            values.insert(key.as_str(), bytes);
        }
    }
    Ok(values)
}

/// The references that the policy follows in the `objects` of this namespace, and in those that name none.
pub fn references_in(objects: &[ManifestObject<'_>], namespace: Option<&str>, policy: &Policy) -> References {
    let mut found = References::new();
    let may_have_any = policy.sources.keys().any(|source| !policy.referring_keys(source).is_empty());
    if !may_have_any {
        return found;
    }
    for object in objects {
        let Some(source) = source_of(object).filter(|_| object.may_be_in(namespace)) else { continue };
        if !policy.referring_keys(&source).is_empty() {
            found.entry(source.clone()).or_default().extend(references_of(object.value, &source, policy));
        }
    }
    found
}

/// The references that the policy follows in one ConfigMap or Secret. A malformed value holds none.
pub fn references_of(object: &Value, source: &Source, policy: &Policy) -> Vec<KeyReference> {
    let (keys, mut found) = (policy.referring_keys(source), Vec::new());
    for field in ["data", "stringData"] {
        for (key, value) in object[field].as_object().into_iter().flatten().filter(|(key, _)| keys.matches(key)) {
            let text = value.as_str().unwrap_or_default();
            let text = match (source.kind, field) {
                // As in the API server, a Secret's `stringData` wins.
                (SourceKind::Secret, "data") if object["stringData"].get(key).is_some() => continue,
                (SourceKind::Secret, "data") => decode_base64(text).unwrap_or_default(),
                _ => text.into(),
            };
            found.extend(references::for_following(source.kind, key, &String::from_utf8_lossy(&text)));
        }
    }
    found
}
