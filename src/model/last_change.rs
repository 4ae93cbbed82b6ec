//! The value of `reroll/last-change`.

use serde::{Deserialize, Serialize};

use crate::model::{clock::Time, objects::Annotations};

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
}

impl LastChange {
    pub fn of(annotations: &Annotations) -> Option<Self> {
        serde_json::from_str(annotations.get(LAST_CHANGE)?).ok()
    }
}
