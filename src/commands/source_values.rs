//! A ConfigMap or Secret in a manifest, with its values as a container would get them.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    manifest::{Error, ManifestObject},
    model::source::{Source, SourceKind},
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

/// Fails at the first value that the API server would refuse.
pub fn values<'a>(object: &ManifestObject<'a>, kind: SourceKind) -> Result<BTreeMap<&'a str, Vec<u8>>, Error> {
    let [encoded, plain] = fields(kind);
    let refuse =
        |path: &[&str], cause: &str| object.error(path, format!("{}: {} {cause}", object.title(), path.join(": ")));
    let mut values = BTreeMap::new();
    for field in [encoded, plain] {
        let entries = &object.value[field];
        if !(entries.is_object() || entries.is_null()) {
            return Err(refuse(&[field], "must be a mapping of keys to strings"));
        }
        for (key, value) in entries.as_object().into_iter().flatten() {
            let text = value.as_str().or(value.is_null().then_some(""));
            let text = text.ok_or_else(|| refuse(&[field, key], "must be a string; put it in quotes"))?;
            let bytes = if field == plain { Some(text.into()) } else { decode(text) };
            let bytes =
                bytes.ok_or_else(|| refuse(&[field, key], &format!("is not base64; plain text goes in {plain}")))?;
            values.insert(key.as_str(), bytes);
        }
    }
    Ok(values)
}

/// Go's decoder skips line breaks, which `base64` puts in every 76 characters.
fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}
