//! Keys that a program makes when it starts without them. Their values never matter, but their loss does.

use serde::Deserialize;

use crate::model::source::Source;

/// A key that only a start of the program writes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GeneratedKey {
    pub source: Source,
    pub key: String,
    /// Whether the program also replaces an empty value.
    #[serde(default)]
    pub or_empty: bool,
    /// While any of these holds, a start would not write the key. Their sources must be watched or gated.
    #[serde(default)]
    pub unless: Vec<KeyCondition>,
}

/// Holds if the source has the key, with one of the values if there are any.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyCondition {
    pub source: Source,
    pub key: String,
    #[serde(default)]
    pub values: Vec<String>,
}

impl GeneratedKey {
    /// The same key, under the names that one install gives its sources.
    pub(super) fn renamed(&self, rename: impl Fn(&Source) -> Source) -> Self {
        let mut renamed = Self { source: rename(&self.source), ..self.clone() };
        for condition in &mut renamed.unless {
            condition.source = rename(&condition.source);
        }
        renamed
    }
}
