//! Reads argocd-cm as Argo CD would, and says what would go wrong. No I/O.
//!
//! An error holds restarts, so it is given only where Argo CD itself fails. Whatever is in doubt is a warning.

mod boolean;
mod customizations;
mod filter;
mod findings;
mod input;
mod jq;
mod keys;
mod kinds;
mod known_types;
mod lua;
mod pointer;
mod report;
mod settings;
mod shape;
mod target;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_matching;

pub use self::{
    findings::{Findings, unchecked},
    input::{Context, Input},
    keys::PART_OF,
};
use self::{keys::CUSTOMIZATIONS, report::KeyReport};
use crate::model::finding::{Finding, Severity};

/// The `key` of a finding about the ConfigMap's labels.
pub const LABELS: &str = "metadata.labels";

/// The findings about the labels, to which those of each key are then added.
pub fn check_labels(input: &Input) -> Findings {
    let mut report = KeyReport::new(LABELS);
    if input.labels.get(PART_OF).is_none_or(|value| value != "argocd") {
        report.add(
            Severity::Error,
            None,
            format!("the label {PART_OF}: argocd is missing"),
            "Argo CD cannot see the ConfigMap, and fails at start-up",
            "add the label",
        );
    }
    report.into_findings()
}

/// The findings about one key and its value.
pub fn check_key(key: &str, value: &str, context: Context) -> Vec<Finding> {
    let mut report = KeyReport::new(key);
    if key.starts_with(CUSTOMIZATIONS) {
        customizations::check(key, value, context, &mut report);
    } else {
        settings::check(key, value, context, &mut report);
    }
    report.into_findings().finish()
}
