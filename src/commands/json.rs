//! Reads and changes JSON values. It keeps the order of fields, and cannot panic on an odd shape.

use serde_json::{Map, Value};

pub type JsonMap = Map<String, Value>;

/// Empty for anything but a list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Changes the mapping at `path`, and creates it if it is missing.
pub fn map_at(value: &mut Value, path: &[&str], change: impl FnOnce(&mut JsonMap)) {
    let mut fields = match value.take() {
        Value::Object(fields) => fields,
        _ => JsonMap::new(),
    };
    match path.split_first() {
        Some((step, rest)) => map_at(fields.entry(*step).or_insert(Value::Null), rest, change),
        None => change(&mut fields),
    }
    *value = fields.into();
}

/// Changes the list in a field. If the change removes the last item, the field is removed too.
/// A field that was empty or missing, and gets no items, stays as it was.
pub fn list(fields: &mut JsonMap, name: &str, change: impl FnOnce(&mut Vec<Value>)) {
    let mut list = fields.get(name).map(items).unwrap_or_default().to_vec();
    let had_items = !list.is_empty();
    change(&mut list);
    if !list.is_empty() {
        fields.insert(name.to_owned(), list.into());
    } else if had_items {
        fields.shift_remove(name);
    }
}

/// Sets the field. `None` removes it.
pub fn set(fields: &mut JsonMap, name: &str, value: Option<Value>) {
    match value {
        Some(value) => fields.insert(name.to_owned(), value),
        None => fields.shift_remove(name),
    };
}

/// Sets a field of the mapping at `path`. `None` removes it, and with it each mapping on the way that is left empty.
pub fn set_at(holder: &mut Value, path: &[&str], name: &str, value: Option<Value>) {
    map_at(holder, &[], |fields| {
        let Some((step, rest)) = path.split_first() else { return set(fields, name, value) };
        let inner = fields.entry(*step).or_insert(Value::Null);
        set_at(inner, rest, name, value);
        if is_empty_map(inner) {
            fields.shift_remove(*step);
        }
    });
}

/// Sets an annotation of the object or pod template at `holder`. `None` removes it.
pub fn set_annotation(value: &mut Value, holder: &[&str], name: &str, text: Option<&str>) {
    set_at(value, &[holder, &["metadata", "annotations"]].concat(), name, text.map(Value::from));
}

pub fn is_empty_map(value: &Value) -> bool {
    value.as_object().is_some_and(JsonMap::is_empty)
}

/// Replaces the item of that name, or appends `item` if there is none. `None` removes the item.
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
    all_containers(spec).find(|container| container["name"] == name)
}

pub fn all_containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["initContainers"]).iter().chain(items(&spec["containers"]))
}
