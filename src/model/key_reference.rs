//! A setting's reference to a key of a Secret.

use super::{digest::Digest, source::SourceKind};

/// All that is kept of a reference once the setting's value is dropped.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyReference {
    /// The key that holds the reference.
    pub setting: String,
    /// `None` for the Secret that the program looks in by default.
    pub secret: Option<String>,
    /// A digest of the key's name. A password can look like a reference, and its text must go nowhere.
    pub key: Digest,
}

/// Finds the references in one setting, given the kind of its source, its key and its value.
pub type FindReferences = fn(SourceKind, &str, &str) -> Vec<KeyReference>;

/// The most references that are followed from one source.
pub const MAX_REFERENCES: usize = 256;
