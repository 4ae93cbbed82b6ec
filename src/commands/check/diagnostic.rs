//! One finding with its place in a file.

use std::fmt;

use serde::Serialize;

use crate::{
    commands::{cluster::printable, workload::WorkloadManifest},
    manifest::ManifestObject,
    model::finding::{Finding, Severity},
};

/// Finding a key's line takes a search, so one object gets no more than this from one rule.
pub const MAX_PER_RULE: usize = 100;

/// One mistake: where it is, what it causes, and how to fix it.
#[derive(Serialize)]
pub struct Diagnostic {
    pub file: String,
    pub line: usize,
    pub severity: Severity,
    /// Such as `deployment/web`. A values file has none.
    pub object: Option<String>,
    pub key: Option<String>,
    pub cause: String,
    pub effect: String,
    pub fix: String,
}

impl Diagnostic {
    /// About the key that `path` ends in. [`Self::saying`] adds the words.
    pub fn at(object: &ManifestObject<'_>, path: &[&str], severity: Severity) -> Self {
        Self {
            file: object.document.file.clone(),
            line: object.line(path),
            severity,
            object: object.name().map(|name| format!("{}/{name}", object.kind.to_lowercase())),
            key: path.last().map(|key| (*key).to_owned()),
            cause: String::new(),
            effect: String::new(),
            fix: String::new(),
        }
    }

    /// About one of the workload's annotations, where it is in force.
    pub fn at_annotation(workload: &WorkloadManifest<'_>, name: &str, severity: Severity) -> Self {
        Self::at(&workload.object, &workload.annotation_path(name), severity)
    }

    pub fn saying(self, cause: impl Into<String>, effect: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), effect: effect.into(), fix: fix.into(), ..self }
    }

    /// Places a finding about one key of the mapping at `data`.
    pub fn of_finding(object: &ManifestObject<'_>, data: &[&str], finding: Finding) -> Self {
        let path = [data, &[&finding.key]].concat();
        let mut placed = Self::at(object, &path, finding.severity);
        if let Some(inner) = finding.line {
            placed.line = object.line_inside(&path, inner);
        }
        placed.saying(finding.cause, finding.effect, finding.fix)
    }

    /// All but its place and severity, in three lines.
    pub fn message(&self) -> String {
        let subjects = [&self.object, &self.key].into_iter().flatten();
        let subject = subjects.map(|subject| format!("{}: ", subject.escape_debug())).collect::<Vec<_>>().concat();
        let [cause, effect, fix] = [&self.cause, &self.effect, &self.fix].map(|text| printable(text));
        format!("{subject}{cause}\n  effect: {effect}\n  fix: {fix}")
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}:{}: {}: {}", printable(&self.file), self.line, self.severity, self.message())
    }
}
