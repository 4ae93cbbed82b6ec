//! Reads argocd-cm as Argo CD would, and says what would go wrong. No I/O.
//!
//! An error holds restarts, so it is given only where Argo CD itself fails. Whatever is in doubt is a warning.

mod customizations;
mod jq;
mod known_types;
mod lua;
mod report;
mod settings;
mod shape;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use self::report::Report;
pub use crate::model::finding::{Finding, Severity};

/// The most findings that one ConfigMap gives.
const MAX_FINDINGS: usize = 100;

const PART_OF: &str = "app.kubernetes.io/part-of";

/// The topic of findings that stop only the server and dex.
pub const DEX: &str = "dex";

/// The `key` of a finding about the ConfigMap's labels.
pub const LABELS: &str = "metadata.labels";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub data: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
}

/// The little that one key's rules need to know of the others.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Context {
    has_url: bool,
    may_open_libs: bool,
}

/// Lints in this process. The sidecar uses [`super::worker::check`], which cannot exhaust its memory.
pub fn check(input: &Input) -> Vec<Finding> {
    let mut findings = Findings::new(input);
    for (key, value) in &input.data {
        findings.extend(check_key(key, value, input.context(key)));
    }
    findings.finish()
}

pub fn check_key(key: &str, value: &str, context: Context) -> Vec<Finding> {
    let mut report = Report::new(key);
    if key.starts_with(customizations::PREFIX) {
        customizations::check(key, value, context, &mut report);
    } else {
        settings::check(key, value, context, &mut report);
    }
    report.finish()
}

impl Input {
    /// For data whose ConfigMap is known to get the label that Argo CD looks for.
    pub fn labelled(data: BTreeMap<String, String>) -> Self {
        Self { data, labels: [(PART_OF.to_owned(), "argocd".to_owned())].into() }
    }

    pub fn context(&self, key: &str) -> Context {
        let sibling = self.data.get(&key.replacen(".health.", ".useOpenLibs.", 1));
        Context {
            has_url: self.data.get("url").is_some_and(|url| !url.is_empty()),
            may_open_libs: sibling.is_some_and(|value| settings::go_boolean(value) != Some(false))
                || self.data.contains_key(customizations::PREFIX),
        }
    }
}

/// For a value that is past one of reroll's limits, and may or may not be past Argo CD's.
pub fn unchecked(key: &str, cause: impl fmt::Display) -> Finding {
    Finding {
        severity: Severity::Warning,
        key: key.to_owned(),
        line: None,
        cause: format!("not checked: {cause}"),
        effect: "reroll cannot tell whether Argo CD accepts this value".to_owned(),
        fix: "simplify the value".to_owned(),
        topic: None,
    }
}

/// Errors that stop everything come first, so that no bound drops them in favour of others.
fn rank(finding: &Finding) -> (Severity, bool) {
    (finding.severity, finding.topic.is_some())
}

/// Gathers findings in order of severity, then key and line, and keeps only the first [`MAX_FINDINGS`].
#[derive(Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    /// Starts with what the labels give.
    pub fn new(input: &Input) -> Self {
        let mut report = Report::new(LABELS);
        if input.labels.get(PART_OF).is_none_or(|value| value != "argocd") {
            report.add(
                Severity::Error,
                None,
                format!("the label {PART_OF}: argocd is missing"),
                "Argo CD cannot see the ConfigMap, and fails at start-up",
                "add the label",
            );
        }
        Self(report.finish())
    }

    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            let order = (rank(&finding), &finding.key, finding.line);
            let place = self.0.partition_point(|other| (rank(other), &other.key, other.line) <= order);
            if place.checked_sub(1).is_none_or(|before| self.0[before] != finding) {
                self.0.insert(place, finding);
                self.0.truncate(MAX_FINDINGS);
            }
        }
    }

    pub fn finish(self) -> Vec<Finding> {
        self.0
    }
}
