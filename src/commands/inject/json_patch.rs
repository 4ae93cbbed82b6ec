//! The JSON patch (RFC 6902) that turns a workload into its injected form.
//!
//! The patch is kept in Git and applied to later versions of the workload too. So it inserts into lists and mappings
//! where it can, and has a `test` before any step that could overwrite something that a later version brings.

use serde_json::{Map, Value, json};

/// kustomize gives every object annotations of its own before it patches it, and removes them afterwards.
const ALWAYS_PRESENT: &str = "/metadata/annotations";

pub fn between(old: &Value, new: &Value) -> Vec<Value> {
    let mut patch = JsonPatch::default();
    patch.change("", old, new);
    patch.operations
}

#[derive(Default)]
struct JsonPatch {
    operations: Vec<Value>,
}

impl JsonPatch {
    /// `old` is null for a missing field.
    fn change(&mut self, path: &str, old: &Value, new: &Value) {
        match (old, new) {
            _ if old == new => {}
            (Value::Object(old), Value::Object(new)) => self.change_fields(path, old, new),
            (Value::Null, Value::Object(new)) if path == ALWAYS_PRESENT => self.change_fields(path, &Map::new(), new),
            (Value::Array(kept), Value::Array(items)) if let Some(start) = position_in(items, kept) => {
                // Into an empty list, the items go by index: the sidecar must stay first if the list gains others.
                let (before, rest) = items.split_at(if kept.is_empty() { items.len() } else { start });
                for (index, item) in before.iter().enumerate() {
                    self.push("add", &format!("{path}/{index}"), item);
                }
                for item in rest.iter().skip(kept.len()) {
                    self.push("add", &format!("{path}/-"), item);
                }
            }
            _ => {
                // In kustomize, a test for null also passes if the field is missing.
                self.push("test", path, old);
                self.push("add", path, new);
            }
        }
    }

    fn change_fields(&mut self, path: &str, old: &Map<String, Value>, new: &Map<String, Value>) {
        let path_of = |name: &str| format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"));
        for (name, value) in new {
            self.change(&path_of(name), old.get(name).unwrap_or(&Value::Null), value);
        }
        for name in old.keys().filter(|name| !new.contains_key(*name)) {
            self.operations.push(json!({"op": "remove", "path": path_of(name)}));
        }
    }

    fn push(&mut self, operation: &str, path: &str, value: &Value) {
        self.operations.push(json!({"op": operation, "path": path, "value": value}));
    }
}

/// Where `part` starts in `whole`.
fn position_in(whole: &[Value], part: &[Value]) -> Option<usize> {
    (0..=whole.len()).find(|start| whole[*start..].starts_with(part))
}
