//! A server that shares a password with the pod. A restart must wait until that server has the new one.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::source::Source;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    /// The server's name in messages.
    pub title: String,
    /// What both take the password from.
    pub source: Source,
    /// A pod in the namespace is the server's if it has one of these labels, with one of its values.
    labels: BTreeMap<String, Vec<String>>,
}

impl Dependency {
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.labels.iter().any(|(name, values)| labels.get(name).is_some_and(|value| values.contains(value)))
    }

    /// A label selector cannot say "or" between labels, so there is one for each.
    pub fn selectors(&self) -> impl Iterator<Item = String> {
        self.labels.iter().map(|(name, values)| format!("{name} in ({})", values.join(",")))
    }
}
