//! The metadata of the objects that `inject` generates. A label lets the next run recognise them.

use serde_json::{Value, json};

use crate::{commands::json::JsonMap, manifest::ManifestObject};

/// Ends each generated name.
pub const SUFFIX: &str = "-reroll";

const LABEL: &str = "reroll/injected";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";

/// Argo CD applies the Roles of a wave before its workloads, so the same wave is early enough.
const COPIED: [&str; 6] = [
    HELM_HOOK,
    "helm.sh/hook-delete-policy",
    "helm.sh/resource-policy",
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/hook-delete-policy",
    "argocd.argoproj.io/sync-wave",
];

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

/// For an object in the workload's namespace that its pods need from their start.
pub fn beside(workload: &ManifestObject<'_>, name: &str) -> Value {
    needed_by(workload, name, workload.namespace())
}

pub fn needed_by(workload: &ManifestObject<'_>, name: &str, namespace: Option<&str>) -> Value {
    let (mut metadata, annotations) = (for_generated(name, namespace), lifecycle_annotations(workload));
    if !annotations.is_empty() {
        metadata["annotations"] = annotations.into();
    }
    metadata
}

/// Helm and Argo CD can apply a workload apart from the rest, as a hook or in an early wave. These make them create an
/// object before the workload, and keep it for as long.
fn lifecycle_annotations(workload: &ManifestObject<'_>) -> JsonMap {
    let own = workload.strings(&["metadata", "annotations"]);
    let copied = own.iter().filter(|(name, _)| COPIED.contains(&name.as_str()));
    let mut annotations: JsonMap = copied.map(|(name, text)| (name.clone(), text.as_str().into())).collect();
    if own.contains_key(HELM_HOOK) {
        // Helm runs hooks by weight and then by name. It takes a weight that is missing or malformed for 0.
        let weight: i64 = own.get(HELM_WEIGHT).and_then(|text| text.parse().ok()).unwrap_or(0);
        annotations.insert(HELM_WEIGHT.to_owned(), weight.saturating_sub(1).to_string().into());
    }
    annotations
}
