//! The metadata of the objects that `inject` generates. A label lets the next run recognise them.

use serde_json::{Value, json};

const LABEL: &str = "reroll/injected";

pub fn for_generated(name: &str, namespace: Option<&str>) -> Value {
    let mut metadata = json!({"name": name});
    if let Some(namespace) = namespace {
        metadata["namespace"] = namespace.into();
    }
    metadata["labels"] = json!({LABEL: "true"});
    metadata
}

pub fn is_generated(object: &Value) -> bool {
    object["metadata"]["labels"][LABEL] == "true"
}
