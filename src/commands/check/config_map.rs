//! argocd-cm as a manifest.

use super::{diagnostic::Diagnostic, mapping};
use crate::{
    argocd::lint,
    manifest::Object,
    model::finding::{Finding, Severity},
};

const NAME: &str = "argocd-cm";

/// By its name or, where kustomize has changed that, by the label that both stock installs give it.
pub fn is_argocd_cm(object: &Object<'_>) -> bool {
    let label = &object.value["metadata"]["labels"]["app.kubernetes.io/name"];
    object.kind == "ConfigMap"
        && object.name().is_some_and(|name| name == NAME || (label == NAME && name.contains(NAME)))
}

/// Places the lint's findings in the file, and adds what the API server would refuse.
pub fn diagnose(object: &Object<'_>, findings: Vec<Finding>) -> Vec<Diagnostic> {
    let mut found = mapping::refused_values(object, &["data"], |_| true);
    found.extend(mapping::refused_keys(object, &["data"]));
    found.extend(mapping::repeated_keys(object, &["data"]));
    found.extend(findings.into_iter().map(|finding| place(object, finding)));
    found
}

fn place(object: &Object<'_>, finding: Finding) -> Diagnostic {
    if finding.key != lint::LABELS {
        return Diagnostic::of_finding(object, &["data"], finding);
    }
    let fix = format!("{}; if this file is a patch, check the output of kustomize build instead", finding.fix);
    let placed = Diagnostic::at(object, &["metadata", "labels"], finding.severity);
    Diagnostic { key: Some(finding.key), ..placed }.saying(finding.cause, finding.effect, fix)
}

/// A warning for a ConfigMap that has the keys of argocd-cm under another name, and so is not checked.
pub fn misnamed(object: &Object<'_>) -> Option<Diagnostic> {
    let is_argo_key = |key: &String| {
        ["resource.customizations", "resource.exclusions", "resource.inclusions"]
            .iter()
            .any(|start| key.starts_with(start))
    };
    let has_argo_keys = object.value["data"].as_object()?.keys().any(is_argo_key);
    (object.kind == "ConfigMap" && has_argo_keys && !is_argocd_cm(object)).then(|| {
        Diagnostic::at(object, &["metadata", "name"], Severity::Warning).saying(
            "the ConfigMap has keys of argocd-cm, but another name",
            "Argo CD does not read it, and it was not checked",
            "name it argocd-cm",
        )
    })
}
