//! Finds objects by name, in manifests that may leave their namespace open.

use std::collections::BTreeMap;

/// Values by name and namespace. Several can share both, as a base and its patches do.
pub struct Namespaced<'a, T>(BTreeMap<String, BTreeMap<Option<&'a str>, Vec<T>>>);

impl<T> Default for Namespaced<'_, T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<'a, T> Namespaced<'a, T> {
    pub fn add(&mut self, name: impl Into<String>, namespace: Option<&'a str>, value: T) {
        self.0.entry(name.into()).or_default().entry(namespace).or_default().push(value);
    }

    /// Those of this name that may end up in `namespace`. What names no namespace can be applied to any.
    pub fn near(&self, name: &str, namespace: Option<&'a str>) -> Vec<&T> {
        let Some(by_namespace) = self.0.get(name) else { return Vec::new() };
        if namespace.is_none() {
            return by_namespace.values().flatten().collect();
        }
        [namespace, None].iter().filter_map(|namespace| by_namespace.get(namespace)).flatten().collect()
    }
}
