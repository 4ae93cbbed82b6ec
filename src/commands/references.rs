//! The references that the sources in a manifest hold.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    argocd::references,
    commands::source_values::source_of,
    manifest::ManifestObject,
    model::{
        key_reference::KeyReference,
        source::{Source, SourceKind},
    },
    policy::{Policy, references::References},
};

/// The references that the policy follows in the `objects` of this namespace, and in those that name none.
pub fn references_in(objects: &[ManifestObject<'_>], namespace: Option<&str>, policy: &Policy) -> References {
    let mut found = References::new();
    for object in objects {
        let is_near = object.namespace().zip(namespace).is_none_or(|(its, wanted)| its == wanted);
        let Some(source) = source_of(object).filter(|_| is_near) else { continue };
        if !policy.referring_keys(&source).is_empty() {
            found.entry(source.clone()).or_default().extend(references_of(object.value, &source, policy));
        }
    }
    found
}

/// The references that the policy follows in one ConfigMap or Secret. A malformed value holds none.
pub fn references_of(object: &serde_json::Value, source: &Source, policy: &Policy) -> Vec<KeyReference> {
    let (keys, mut found) = (policy.referring_keys(source), Vec::new());
    for field in ["data", "stringData"] {
        for (key, value) in object[field].as_object().into_iter().flatten().filter(|(key, _)| keys.matches(key)) {
            let text = value.as_str().unwrap_or_default();
            let text = match (source.kind, field) {
                // As in the API server, a Secret's `stringData` wins.
                (SourceKind::Secret, "data") if object["stringData"].get(key).is_some() => continue,
                (SourceKind::Secret, "data") => {
                    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).unwrap_or_default()
                }
                _ => text.into(),
            };
            found.extend(references::for_following(source.kind, key, &String::from_utf8_lossy(&text)));
        }
    }
    found
}
