//! The syntax of the keys that the workloads in the input name in `reroll/validate`.

use std::collections::BTreeMap;

use super::{diagnostic::Diagnostic, placeholders};
use crate::{
    argocd::profile::PROFILES,
    commands::{
        sources::{self, source_of},
        workload::WorkloadManifest,
    },
    manifest::ManifestObject,
    model::{finding::Severity, source::Source},
    policy::{self, keys::Keys, validate::SyntaxCheck},
};

/// By source, and then by the namespace of the workloads that ask for them.
#[derive(Default)]
pub struct ValidatedKeys<'a>(BTreeMap<Source, BTreeMap<Option<&'a str>, Keys>>);

impl<'a> ValidatedKeys<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        let Ok(Some(workload)) = WorkloadManifest::read_leniently(object) else { return };
        for (source, watched) in policy::read(&workload.subject(), &PROFILES).policy.sources {
            let keys = self.0.entry(source).or_default().entry(object.namespace()).or_default();
            keys.extend(watched.validated.patterns());
        }
    }

    /// `None` if the object is no source that a workload wants validated.
    pub fn check(&self, object: &ManifestObject<'_>) -> Option<Vec<Diagnostic>> {
        let source = source_of(object)?;

        let near = self.0.get(&source)?.iter().filter(|(namespace, _)| object.may_be_in(**namespace));
        let keys: Keys = near.flat_map(|(_, keys)| keys.patterns()).collect();
        if keys.is_empty() {
            return None;
        }
        let Ok(values) = sources::values(object, source.kind) else { return Some(vec![unreadable(object)]) };
        let mut check = SyntaxCheck::new(&keys);
        for (key, value) in &values {
            check.take(key, value);
        }
        let [encoded, plain] = sources::fields(source.kind);
        let mut diagnostics = Vec::new();
        for mut finding in check.findings {
            let value = values.get(finding.key.as_str()).map(|value| String::from_utf8_lossy(value));
            placeholders::excuse_one(&mut finding, &value.unwrap_or_default(), object);
            let is_plain = object.value[plain].get(&finding.key).is_some();
            // No line of the file stands for a line inside base64.
            if let Some(line) = finding.line.take_if(|_| !is_plain) {
                finding.cause = format!("line {line} of the decoded value: {}", finding.cause);
            }
            diagnostics.push(Diagnostic::of_finding(object, &[if is_plain { plain } else { encoded }], finding));
        }
        Some(diagnostics)
    }
}

/// A warning and no error, since a tool may yet replace the values, as SOPS does.
fn unreadable(object: &ManifestObject<'_>) -> Diagnostic {
    Diagnostic::at(object, &["metadata", "name"], Severity::Warning).saying(
        "a value is not a string, or is not base64 where it must be",
        "its keys in reroll/validate were not checked",
        "find the value with kubectl apply --dry-run=server, or check the decrypted manifest",
    )
}
