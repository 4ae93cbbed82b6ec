//! What in the new manifests keeps the sidecar from acting: a missing source or key, or a new error in argocd-cm.

use super::install::{Content, Side, strings};
use crate::{
    argocd::lint::{self, Input},
    decide::rule::Hold,
    model::finding::{Finding, Severity},
    policy::{Policy, keys::Keys, uses::Lack},
};

/// Each with what to say of it, in the order in which the sidecar ranks them.
pub fn find(old: &Side<'_>, new: &Side<'_>, policy: &Policy) -> Vec<(Hold, String)> {
    let missing = missing(old, new, policy).into_iter().map(|note| (Hold::SourceMissing, note));
    missing.chain(new_errors(old, new, policy).into_iter().map(|note| (Hold::ConfigInvalid, note))).collect()
}

fn missing(old: &Side<'_>, new: &Side<'_>, policy: &Policy) -> Vec<String> {
    let mut notes = Vec::new();
    for (source, watched) in &policy.sources {
        let (before, after) = (old.content(source), new.content(source));
        let keys = |content: Option<&Content<'_>>| content.map(|content| content.snapshot(&Keys::default()));
        let (keys_before, keys_after) = (keys(before), keys(after));
        // The pods run, so whatever they need and the old manifests lacked too comes from somewhere else.
        let is_known = |lack: &Lack<'_>| match lack {
            Lack::Source => before.is_some(),
            Lack::Key(key) => keys_before.as_ref().is_none_or(|keys| keys.get(key).is_some()),
        };
        let needed = policy.uses_of(source).filter_map(|by| by.lacks(keys_after.as_ref())).find(is_known);
        let expected = (watched.expected && before.is_some() && after.is_none()).then_some(Lack::Source);
        notes.extend(needed.or(expected).map(|lack| match lack {
            Lack::Source => format!("{source} is gone, and the pods need it"),
            Lack::Key(key) => format!("{source} lacks the key {key}, which the pods need to start"),
        }));
    }
    notes
}

fn new_errors(old: &Side<'_>, new: &Side<'_>, policy: &Policy) -> Vec<String> {
    let Some(gate) = &policy.gate else { return Vec::new() };
    let errors = |side: &Side<'_>| -> Vec<Finding> {
        let findings = side.content(&gate.source).map(|content| {
            let manifest = content.manifest;
            lint::check(&Input { data: strings(&manifest["data"]), labels: strings(&manifest["metadata"]["labels"]) })
        });
        let counts = |finding: &Finding| finding.severity == Severity::Error && gate.concerns(finding);
        findings.into_iter().flatten().filter(counts).collect()
    };
    let inherited = errors(old);
    let is_new = |error: &Finding| !inherited.iter().any(|old| old.key == error.key && old.cause == error.cause);
    let note = |error: Finding| {
        let line = error.line.map(|line| format!(", line {line}")).unwrap_or_default();
        format!("{} has a new error: {}{line}: {}", gate.source, error.key, error.cause)
    };
    errors(new).into_iter().filter(is_new).map(note).collect()
}
