//! Making, changing and reading Kubernetes objects as JSON.

use serde_json::{Value, json};

pub fn config_map(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

pub fn secret(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

/// Empty for a missing field.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty for a missing field.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Such as `configmap/config`.
pub fn reference(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]).to_lowercase(), text(&object["metadata"]["name"]))
}

/// Like a strategic merge patch: maps merge, lists of named things merge by name, and `null` removes.
pub fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (Value::Array(target), Value::Array(patch)) if patch.iter().all(|item| item["name"].is_string()) => {
            for item in patch {
                match target.iter_mut().find(|old| old["name"] == item["name"]) {
                    Some(old) => merge(old, item),
                    None => target.push(item),
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

/// Whether the status is about the latest spec. An Argo Rollout writes its generation as text.
pub fn is_observed(workload: &Value) -> bool {
    let seen = &workload["status"]["observedGeneration"];
    seen.as_u64().or(text(seen).parse().ok()) == workload["metadata"]["generation"].as_u64()
}

/// A PodDisruptionBudget for the default application.
pub fn budget(limit: &Value) -> Value {
    let mut spec = limit.clone();
    spec["selector"] = json!({"matchLabels": {"app": "app"}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "app"}, "spec": spec})
}
