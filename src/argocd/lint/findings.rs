//! A bounded list of findings, with the most serious first.

use std::fmt;

use crate::model::finding::{Finding, Severity};

/// The most findings that one source gives.
pub const MAX_FINDINGS: usize = 100;

/// For a value that is past one of reroll's limits, and may or may not be past Argo CD's.
pub fn unchecked(key: &str, cause: impl fmt::Display) -> Finding {
    Finding {
        severity: Severity::Warning,
        key: key.to_owned(),
        line: None,
        cause: format!("not checked: {cause}"),
        effect: "reroll cannot tell whether Argo CD accepts this value".to_owned(),
        fix: "simplify the value".to_owned(),
        affects: Vec::new(),
    }
}

/// Gathers findings in order of severity, then key and line, and keeps only the first [`MAX_FINDINGS`].
#[derive(Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    /// Adds each finding in its place, unless the same one is there already.
    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            let order = (finding.severity, &finding.key, finding.line);
            let place = self.0.partition_point(|other| (other.severity, &other.key, other.line) <= order);
            if self.0[..place].last() != Some(&finding) {
                self.0.insert(place, finding);
                self.drop_one_if_full();
            }
        }
    }

    /// Drops the last finding, unless it is the only error for its components. Others must not crowd that out.
    fn drop_one_if_full(&mut self) {
        if self.0.len() <= MAX_FINDINGS {
            return;
        }
        let is_spare = |index: &usize| {
            let finding = &self.0[*index];
            finding.severity != Severity::Error || self.0[..*index].iter().any(|other| other.affects == finding.affects)
        };
        let last_spare = (0..self.0.len()).rev().find(is_spare);
        self.0.remove(last_spare.unwrap_or(MAX_FINDINGS));
    }

    pub fn finish(self) -> Vec<Finding> {
        self.0
    }
}
