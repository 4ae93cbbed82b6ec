//! `reroll check`: the sidecar's own checks, ahead of time.

mod chart;
mod config_map;
mod diagnostic;
mod workload;

use self::diagnostic::{Diagnostic, Outcome};
use crate::{
    argocd::lint::Severity,
    manifest::{self, Document},
};

/// Checks every object of the input.
pub fn examine(documents: &[Document]) -> Outcome {
    let mut outcome = Outcome::default();
    for object in manifest::objects(documents) {
        let as_config = config_map::check(&object).or_else(|| chart::check(&object));
        let as_workload = workload::check(&object);
        outcome.configs += usize::from(as_config.is_some());
        outcome.workloads += usize::from(as_workload.is_some());
        let mut found: Vec<Diagnostic> = [as_config, as_workload].into_iter().flatten().flatten().collect();
        found.extend(config_map::misnamed(&object));
        found.extend(run_together(&object));
        found.sort_by_key(|diagnostic| diagnostic.line);
        outcome.diagnostics.extend(found);
    }
    if outcome.configs + outcome.workloads == 0
        && let Some(first) = documents.first()
    {
        outcome.diagnostics.push(Diagnostic {
            file: first.file.clone(),
            line: 1,
            severity: Severity::Warning,
            object: None,
            key: None,
            cause: "found no argocd-cm, no configs.cm and no annotated workload in the input".to_owned(),
            effect: "nothing was checked".to_owned(),
            fix: "pass rendered manifests, or the values of the argo-cd chart".to_owned(),
        });
    }
    outcome
}

/// `cat a.yaml b.yaml` makes one mapping of two objects, and the first would go unchecked with no word.
fn run_together(object: &manifest::Object<'_>) -> Option<Diagnostic> {
    object.node.entries().iter().find(|entry| &*entry.key == "kind")?.replaces?;
    Some(Diagnostic::at(object, &["kind"], Severity::Warning).saying(
        "the key is given twice",
        "kubectl and reroll see only the last of the objects that run together here",
        "put a --- line between them",
    ))
}
