//! Argo CD's ConfigMaps and Secrets as manifests.

use super::{
    diagnostic::{Diagnostic, MAX_PER_RULE},
    mapping,
};
use crate::{
    argocd::lint::{self, Config, placement},
    manifest::{ManifestObject, decode_base64},
    model::finding::{Finding, Severity},
};

/// Which of Argo CD's sources the object is.
///
/// That goes by its name or, where kustomize has changed that, by the label that both stock installs give it.
pub fn config_of(object: &ManifestObject<'_>) -> Option<Config> {
    let (name, label) = (object.name()?, &object.value["metadata"]["labels"]["app.kubernetes.io/name"]);
    Config::ALL.into_iter().find(|config| {
        let (kind, stock) = (if config.is_secret() { "Secret" } else { "ConfigMap" }, config.name());
        object.kind == kind && (name == stock || (label == stock && name.contains(stock)))
    })
}

/// Places the lint's findings in the file, and adds what the API server would refuse.
pub fn diagnose(config: Config, object: &ManifestObject<'_>, findings: Vec<Finding>) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for field in std::iter::once("data").chain(config.is_secret().then_some("stringData")) {
        found.extend(mapping::refused_values(object, &[field], |_| true));
        found.extend(mapping::refused_keys(object, &[field]));
        found.extend(mapping::repeated_keys(object, &[field]));
    }
    if config.is_secret() {
        found.extend(not_base64(object));
    }
    found.extend(findings.into_iter().map(|finding| place(object, finding)));
    found
}

/// A warning and no error, since a tool may yet replace the value, as SOPS and secret plugins do.
fn not_base64(object: &ManifestObject<'_>) -> Vec<Diagnostic> {
    let refused = object.strings(&["data"]).into_iter().filter(|(_, text)| decode_base64(text).is_none());
    let diagnostic = |(key, _): (String, String)| {
        Diagnostic::at(object, &["data", &key], Severity::Warning).saying(
            "the value is not base64, and was not checked",
            mapping::REFUSED,
            "put plain text in stringData",
        )
    };
    refused.take(MAX_PER_RULE).map(diagnostic).collect()
}

fn place(object: &ManifestObject<'_>, finding: Finding) -> Diagnostic {
    if finding.key != lint::LABELS {
        // As in the API server, a Secret's `stringData` wins.
        let field = if object.value["stringData"].get(&finding.key).is_some() { "stringData" } else { "data" };
        return Diagnostic::of_finding(object, &[field], finding);
    }
    let fix = format!("{}; if this file is a patch, check the output of kustomize build instead", finding.fix);
    let placed = Diagnostic::at(object, &["metadata", "labels"], finding.severity);
    Diagnostic { key: Some(finding.key), ..placed }.saying(finding.cause, finding.effect, fix)
}

/// The misplaced keys in a ConfigMap or Secret of the install that has no other rules. `None` for any other object.
pub fn misplaced_keys(object: &ManifestObject<'_>) -> Option<Vec<Diagnostic>> {
    let name = object.name().filter(|name| placement::OTHER_SOURCES.contains(&(object.kind, name)))?;
    let entries = ["data", "stringData"].into_iter().filter_map(|field| object.value[field].as_object()).flatten();
    let findings = entries.take(placement::MAX_KEYS).flat_map(|(key, _)| placement::check_among_free_keys(name, key));
    Some(findings.take(MAX_PER_RULE).map(|finding| place(object, finding)).collect())
}

/// A warning for a ConfigMap that has the keys of argocd-cm under another name, and so is not checked.
pub fn misnamed(object: &ManifestObject<'_>) -> Option<Diagnostic> {
    let is_argo_key = |key: &String| {
        ["resource.customizations", "resource.exclusions", "resource.inclusions"]
            .iter()
            .any(|start| key.starts_with(start))
    };
    let has_argo_keys = object.value["data"].as_object()?.keys().any(is_argo_key);
    (object.kind == "ConfigMap" && has_argo_keys && config_of(object).is_none() && misplaced_keys(object).is_none())
        .then(|| {
            Diagnostic::at(object, &["metadata", "name"], Severity::Warning).saying(
                "the ConfigMap has keys of argocd-cm, but another name",
                "Argo CD does not read it, and it was not checked",
                "name it argocd-cm",
            )
        })
}
