//! Values that a tool fills in on their way from Git to the cluster.

use crate::{
    argocd::lint::Input,
    manifest::ManifestObject,
    model::finding::{Finding, Severity},
};

/// Turns each error in such a value into a note, since Argo CD will get other text.
pub fn excuse(findings: &mut [Finding], input: &Input, object: &ManifestObject<'_>) {
    for finding in findings {
        if let Some(value) = input.data.get(&finding.key) {
            excuse_one(finding, value, object);
        }
    }
}

/// The same for one finding, and the value that it is about.
pub fn excuse_one(finding: &mut Finding, value: &str, object: &ManifestObject<'_>) {
    if let Some(tool) = tool_for(value, object).filter(|_| finding.severity == Severity::Error) {
        finding.severity = Severity::Note;
        finding.effect = format!("{}, unless {tool} replaces the value first", finding.effect);
    }
}

fn tool_for(value: &str, object: &ManifestObject<'_>) -> Option<&'static str> {
    if value.starts_with("ENC[") {
        Some("SOPS")
    } else if value.contains("<path:") {
        Some("argocd-vault-plugin")
    } else {
        // In any other object, a `${NAME}` is more likely one that a script has failed to replace.
        (object.kind == "HelmRelease" && value.contains("${")).then_some("Flux")
    }
}
