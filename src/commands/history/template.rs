//! A pod template, and how it differs from another. A template can hold passwords, so no value but an image is told.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    model::{clock::Time, last_change::LastChange, objects::Annotations},
    policy::annotations::WRITTEN,
};

/// `kubectl rollout restart` sets this to the time.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

pub struct PodTemplate {
    pub annotations: Annotations,
    labels: Value,
    spec: Value,
}

impl PodTemplate {
    pub fn new(json: &Value) -> Self {
        let metadata = &json["metadata"];
        Self {
            annotations: Annotations::deserialize(&metadata["annotations"]).unwrap_or_default(),
            labels: metadata["labels"].clone(),
            spec: json["spec"].clone(),
        }
    }

    pub fn last_change(&self) -> Option<LastChange> {
        LastChange::of(&self.annotations)
    }

    pub fn restarted_at(&self) -> Option<Time> {
        self.annotations.get(RESTARTED_AT)?.parse().ok().map(Time)
    }

    /// The names of the annotations that differ, such as `checksum/config`.
    fn changed_annotations<'a>(&'a self, before: &'a Self) -> BTreeSet<&'a str> {
        let names = self.annotations.keys().chain(before.annotations.keys());
        names.filter(|name| self.annotations.get(*name) != before.annotations.get(*name)).map(String::as_str).collect()
    }

    /// A phrase for each difference, apart from the annotations with which reroll and kubectl start a rollout.
    pub fn changes_since(&self, before: &Self) -> Vec<String> {
        let mut changes = container_changes(&before.containers(), &self.containers());
        let fields = changed_fields(&before.spec, &self.spec).into_iter();
        changes.extend(fields.filter(|field| !CONTAINER_LISTS.contains(field)).map(str::to_owned));
        // A Deployment adds this label to its ReplicaSet's copy of the template.
        let labels = changed_fields(&before.labels, &self.labels).into_iter();
        changes.extend(labels.filter(|name| !name.ends_with("pod-template-hash")).map(|name| format!("label {name}")));
        for name in self.changed_annotations(before) {
            if name != RESTARTED_AT && !WRITTEN.contains(&name) {
                changes.push(format!("annotation {name}"));
            }
        }
        changes
    }

    fn containers(&self) -> Containers<'_> {
        let containers = CONTAINER_LISTS.iter().filter_map(|list| self.spec[list].as_array()).flatten();
        containers.map(|container| (container["name"].as_str().unwrap_or_default(), container)).collect()
    }
}

type Containers<'a> = BTreeMap<&'a str, &'a Value>;

fn container_changes(before: &Containers<'_>, after: &Containers<'_>) -> Vec<String> {
    let mut changes = Vec::new();
    for (name, container) in after {
        let Some(old) = before.get(name) else {
            changes.push(format!("container {name} added"));
            continue;
        };
        for field in changed_fields(old, container) {
            changes.push(match container[field].as_str() {
                Some(image) if field == "image" => format!("image of {name} to {image}"),
                _ => format!("{field} of {name}"),
            });
        }
    }
    let removed = before.keys().filter(|name| !after.contains_key(*name));
    changes.extend(removed.map(|name| format!("container {name} removed")));
    changes
}

fn changed_fields<'a>(before: &'a Value, after: &'a Value) -> BTreeSet<&'a str> {
    let names = [before, after].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    names.filter(|name| before[*name] != after[*name]).map(String::as_str).collect()
}
