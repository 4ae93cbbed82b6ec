//! An Event about a workload.

use serde::Deserialize;

use crate::{
    model::{
        clock::Time,
        notice::{HOLD_ANNOTATION, Reason},
        objects::{Meta, Owner},
    },
    runtime::events::COMPONENT,
};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    metadata: Meta,
    source: EventSource,
    pub involved_object: Owner,
    pub reason: String,
    pub message: String,
    #[serde(rename = "type")]
    severity: String,
    pub last_timestamp: Option<Time>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct EventSource {
    component: String,
}

impl Event {
    pub fn is_from_reroll(&self) -> bool {
        self.source.component == COMPONENT
    }

    pub fn is_warning(&self) -> bool {
        self.severity == "Warning"
    }

    pub fn has_reason(&self, reason: Reason) -> bool {
        self.reason == reason.name()
    }

    /// The name of the hold that the Event is about, as in the metric `reroll_held`.
    pub fn hold(&self) -> Option<&str> {
        self.metadata.annotations.get(HOLD_ANNOTATION).map(String::as_str)
    }
}
