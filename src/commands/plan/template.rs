//! Whether two pod templates differ in a way that restarts the pods.

use serde_json::Value;

use crate::{commands::workload::WorkloadManifest, policy::annotations::WRITTEN};

pub fn has_changed(old: &WorkloadManifest<'_>, new: &WorkloadManifest<'_>) -> bool {
    new.kind.is_some() && essence(old.template()) != essence(new.template())
}

/// A template without what is empty, which the API server drops, and without reroll's own marks, which an apply keeps.
fn essence(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let mut kept = serde_json::Map::new();
            for (name, value) in fields.iter().filter(|(name, _)| !WRITTEN.contains(&name.as_str())) {
                kept.insert(name.clone(), essence(value));
            }
            kept.retain(|_, value| !value.is_null());
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.iter().map(essence).collect(),
        scalar => scalar.clone(),
    }
}
