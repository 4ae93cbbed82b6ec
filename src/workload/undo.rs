//! Tells an undo from other writes that bring an earlier template back. Kubernetes records only who wrote.

use serde::{Deserialize, de::IgnoredAny};

use crate::model::clock::Time;

/// An undo names no field manager, so it gets the name of the program. kubectl's other commands each name one.
const UNDOING_MANAGERS: [&str; 4] = ["kubectl", "oc", "k9s", "kubectl-argo-rollouts"];

/// The `managedFields` of a workload.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TemplateWriters {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    managed_fields: Vec<Write>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Write {
    manager: String,
    operation: String,
    time: Option<Time>,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:spec")]
    spec: SpecFields,
}

#[derive(Default, Deserialize)]
struct SpecFields {
    #[serde(rename = "f:template")]
    template: Option<IgnoredAny>,
}

impl TemplateWriters {
    pub fn end_with_an_undo(&self) -> bool {
        let writes = self.metadata.managed_fields.iter().filter(|write| write.fields_v1.spec.template.is_some());
        let is_an_undo = |write: &Write| write.operation == "Update" && UNDOING_MANAGERS.contains(&&*write.manager);
        writes.map(|write| (write.time, is_an_undo(write))).max().is_some_and(|(_, is_an_undo)| is_an_undo)
    }
}
