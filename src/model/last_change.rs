//! The value of `reroll/last-change`.

use serde::{Deserialize, Serialize};

use crate::model::{clock::Time, digest::Digest, objects::Annotations, source::Source};

/// The annotation on the pod template that holds a [`LastChange`].
pub const LAST_CHANGE: &str = "reroll/last-change";

/// When reroll last rolled a workload, and for which keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastChange {
    /// With fractions of a second, so that every rollout changes the template, even to a checksum that it has.
    pub time: Time,
    /// `SOURCE:KEY`, or `SOURCE` alone if the pod was unsure what it started with.
    #[serde(default)]
    pub keys: Vec<String>,
    /// How many rollouts came in quick succession, this one included.
    #[serde(default)]
    pub streak: u32,
    /// The field managers that wrote the keys, as far as the API server shows them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managers: Vec<String>,
    /// How the checksums of the rollouts just before it begin, newest first. They show a value that keeps coming back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<String>,
    /// The changed sources that had been immutable. The kubelet may give a new pod their old content.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cached: Vec<Source>,
    /// `None` if no pod is known to have worked with this template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Base>,
}

/// The last revision that worked. While the template is still this one, only the config can have broken its pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The revision label of its pods.
    pub revision: String,
    /// The digest of the template, without reroll's annotations.
    pub template: Digest,
}

impl LastChange {
    /// A list of keys that was cut ends with a count, and may have been for any source.
    pub fn may_be_for(&self, source: &Source) -> bool {
        let source = source.to_string();
        self.keys.iter().any(|key| key.split(':').next() == Some(&source) || key.ends_with(" more"))
    }

    pub fn of(annotations: &Annotations) -> Option<Self> {
        serde_json::from_str(annotations.get(LAST_CHANGE)?).ok()
    }
}
