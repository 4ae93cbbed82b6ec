//! Watched paths that the sidecar has no mount for.

use super::diagnostic::Diagnostic;
use crate::{
    commands::workload::{WorkloadManifest, watched_paths},
    model::finding::Severity,
    policy::{Policy, annotations::WATCH},
};

pub fn check(workload: &WorkloadManifest<'_>, policy: &Policy) -> Vec<Diagnostic> {
    let own_mounts = workload.spec.sidecar().map(|sidecar| &sidecar.volume_mounts[..]).unwrap_or_default();

    let unmounted = watched_paths(policy).filter(|path| !own_mounts.iter().any(|mount| mount.holds(path)));
    let diagnostic = |path: &str| {
        let (severity, effect) = match workload.spec.mount_holding(path) {
            Some(_) => (Severity::Error, "changes to its files do not reach the pods"),
            None => (Severity::Note, "changes to its files do not reach the pods, unless a webhook mounts it"),
        };
        let cause = format!("the sidecar has no mount that holds {path}");
        Diagnostic::at_annotation(workload, WATCH, severity).saying(cause, effect, "run reroll inject again")
    };
    unmounted.map(diagnostic).collect()
}
