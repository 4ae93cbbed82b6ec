//! Dependents: the objects that a controller reconciles, and whose state depends on its config.
//!
//! A controller with new config does not look at them again until its next round, so reroll asks it to.

use serde::Deserialize;

use super::keys::Keys;
use crate::model::source::Source;

/// The Lease that records which changes the dependents have been refreshed for. A namespace holds one install.
pub const LEDGER_LEASE: &str = "reroll-refresh";

/// What a profile knows of its component's dependents.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Dependents {
    /// Their API group and resource, for the Role.
    pub group: String,
    pub resource: String,
    /// The ConfigMap that holds the keys below.
    pub source: Source,
    /// A change to one of these calls for a refresh.
    pub keys: Keys,
    /// The running program takes these in by itself, so `reroll/action: refresh` needs no restart for them.
    pub picked_up: Keys,
    /// It does so only while this key exists.
    pub picked_up_if: SourceKey,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceKey {
    pub source: Source,
    pub key: String,
}

impl Dependents {
    /// The same, with its sources under the names that one install gives them.
    pub(super) fn renamed(&self, rename: impl Fn(&Source) -> Source) -> Self {
        let picked_up_if = SourceKey { source: rename(&self.picked_up_if.source), key: self.picked_up_if.key.clone() };
        Self { source: rename(&self.source), picked_up_if, ..self.clone() }
    }
}
