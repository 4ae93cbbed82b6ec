//! A bounded list of findings, with the most serious first.

use std::fmt;

use crate::model::finding::{Finding, Severity};

/// The most findings that one ConfigMap gives.
pub const MAX_FINDINGS: usize = 100;

/// The topic of findings that stop only the server and dex.
pub const DEX: &str = "dex";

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
    /// Adds each finding in its place, unless the same one is there already.
    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            let order = (rank(&finding), &finding.key, finding.line);
            let place = self.0.partition_point(|other| (rank(other), &other.key, other.line) <= order);
            if self.0[..place].last() != Some(&finding) {
                self.0.insert(place, finding);
                self.0.truncate(MAX_FINDINGS);
            }
        }
    }

    pub fn finish(self) -> Vec<Finding> {
        self.0
    }
}
