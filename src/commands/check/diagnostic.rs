//! Findings with their place in a file, as text and as JSON.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    argocd::lint::{Finding, Severity},
    manifest::Object,
};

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

#[derive(Default)]
pub struct Outcome {
    pub diagnostics: Vec<Diagnostic>,
    /// How many argocd-cm were checked, in a ConfigMap or in a chart's values.
    pub configs: usize,
    pub workloads: usize,
}

impl Diagnostic {
    /// About the key that `path` ends in.
    pub fn at(object: &Object<'_>, path: &[&str], severity: Severity) -> Self {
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

    pub fn saying(self, cause: impl Into<String>, effect: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), effect: effect.into(), fix: fix.into(), ..self }
    }

    /// Places a finding about one key of the mapping at `data`.
    pub fn of_finding(object: &Object<'_>, data: &[&str], finding: Finding) -> Self {
        let path = [data, &[&finding.key]].concat();
        let mut placed = Self::at(object, &path, finding.severity);
        if let Some(inner) = finding.line {
            placed.line = object.line_inside(&path, inner);
        }
        placed.saying(finding.cause, finding.effect, finding.fix)
    }

    /// One for each key that the mapping at `data` gives twice.
    pub fn of_repeated_keys(object: &Object<'_>, data: &[&str]) -> Vec<Self> {
        let entries = object.node.get(data).map_or(&[][..], |node| node.entries());
        let repeated = entries.iter().filter_map(|entry| Some((entry, object.document.file_line(entry.replaces?))));
        let describe = |(entry, first): (&crate::yaml::Entry, usize)| {
            Self::at(object, &[data, &[&entry.key]].concat(), Severity::Warning).saying(
                format!("the key is also given on line {first}"),
                "only the last value reaches Argo CD",
                "join the two",
            )
        };
        repeated.take(MAX_PER_RULE).map(describe).collect()
    }
}

/// Finding a key's line takes a search, so one object gets no more than this from one rule.
pub const MAX_PER_RULE: usize = 100;

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}: ", self.file, self.line, self.severity)?;
        for subject in [&self.object, &self.key].into_iter().flatten() {
            write!(f, "{}: ", subject.escape_debug())?;
        }
        writeln!(f, "{}\n  effect: {}\n  fix: {}", self.cause, self.effect, self.fix)
    }
}

impl Outcome {
    pub fn count(&self, severity: Severity) -> usize {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity).count()
    }

    pub fn to_json(&self) -> Value {
        json!({
            "findings": self.diagnostics,
            "errors": self.count(Severity::Error),
            "warnings": self.count(Severity::Warning),
            "notes": self.count(Severity::Note),
            "checked": {"argocdCm": self.configs, "workloads": self.workloads},
        })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for diagnostic in &self.diagnostics {
            diagnostic.fmt(f)?;
        }
        let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let totals = [Severity::Error, Severity::Warning, Severity::Note]
            .map(|severity| counted(self.count(severity), &severity.to_string()));
        let workloads = counted(self.workloads, "annotated workload");
        writeln!(f, "checked {} argocd-cm and {workloads}: {}", self.configs, totals.join(", "))
    }
}
