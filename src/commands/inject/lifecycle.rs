//! Makes Helm and Argo CD create a workload's Role before the workload, and keep it for as long.
//!
//! Both can apply a workload apart from the rest, as a hook or in an early wave. Its sidecar would start with no Role.

use super::edit::Fields;
use crate::manifest::Object;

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

/// The annotations for the Role and RoleBinding of this workload.
pub fn annotations(workload: &Object<'_>) -> Fields {
    let own = workload.strings(&["metadata", "annotations"]);
    let copied = own.iter().filter(|(name, _)| COPIED.contains(&name.as_str()));
    let mut annotations: Fields = copied.map(|(name, text)| (name.clone(), text.as_str().into())).collect();
    if own.contains_key(HELM_HOOK) {
        // Helm runs hooks by weight and then by name. It takes a weight that is missing or malformed for 0.
        let weight: i64 = own.get(HELM_WEIGHT).and_then(|text| text.parse().ok()).unwrap_or(0);
        annotations.insert(HELM_WEIGHT.to_owned(), weight.saturating_sub(1).to_string().into());
    }
    annotations
}
