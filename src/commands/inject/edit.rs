//! Changes to JSON values that keep the order of fields, and cannot panic on an odd shape.

use serde_json::{Map, Value};

pub type Fields = Map<String, Value>;

/// Empty for anything but a list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Changes the mapping at `path`, making it if need be.
pub fn map_at(value: &mut Value, path: &[&str], change: impl FnOnce(&mut Fields)) {
    let mut fields = match value.take() {
        Value::Object(fields) => fields,
        _ => Fields::new(),
    };
    match path.split_first() {
        Some((step, rest)) => map_at(fields.entry(*step).or_insert(Value::Null), rest, change),
        None => change(&mut fields),
    }
    *value = fields.into();
}

/// Changes the list in a field. The field goes if that empties it, and stays as it was if it had no items before.
pub fn list(fields: &mut Fields, name: &str, change: impl FnOnce(&mut Vec<Value>)) {
    let mut list = fields.get(name).map(items).unwrap_or_default().to_vec();
    let had_items = !list.is_empty();
    change(&mut list);
    if !list.is_empty() {
        fields.insert(name.to_owned(), list.into());
    } else if had_items {
        fields.shift_remove(name);
    }
}

/// Sets the field, or takes it out.
pub fn set(fields: &mut Fields, name: &str, value: Option<Value>) {
    match value {
        Some(value) => fields.insert(name.to_owned(), value),
        None => fields.shift_remove(name),
    };
}

/// Puts `item` in the place of the one of that name, or else at the end. `None` takes it out.
pub fn set_named(list: &mut Vec<Value>, name: &str, item: Option<Value>) {
    match (list.iter().position(|old| old["name"] == name), item) {
        (Some(index), Some(item)) => list[index] = item,
        (Some(index), None) => drop(list.remove(index)),
        (None, item) => list.extend(item),
    }
}

pub fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    items(list).iter().find(|item| item["name"] == name)
}

/// The container of that name in a pod spec, init containers included.
pub fn container<'a>(spec: &'a Value, name: &str) -> Option<&'a Value> {
    named(&spec["initContainers"], name).or(named(&spec["containers"], name))
}
