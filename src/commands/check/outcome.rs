//! The result of a whole run, as text and as JSON.

use std::fmt;

use serde_json::{Value, json};

use super::diagnostic::Diagnostic;
use crate::model::finding::Severity;

/// What was found, and how much was checked.
#[derive(Default)]
pub struct CheckResult {
    pub diagnostics: Vec<Diagnostic>,
    /// How many argocd-cm were checked, in a ConfigMap or in a chart's values.
    pub configs: usize,
    /// How many of Argo CD's other ConfigMaps and Secrets were.
    pub other_sources: usize,
    /// How many ConfigMaps and Secrets were checked for `reroll/validate`.
    pub validated_sources: usize,
    pub workloads: usize,
}

impl CheckResult {
    fn count(&self, severity: Severity) -> usize {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity).count()
    }

    /// Whether the run should end with a failing exit code. With `strict`, warnings count too.
    pub fn fails(&self, strict: bool) -> bool {
        self.count(Severity::Error) > 0 || (strict && self.count(Severity::Warning) > 0)
    }

    pub fn to_json(&self) -> Value {
        json!({
            "findings": self.diagnostics,
            "errors": self.count(Severity::Error),
            "warnings": self.count(Severity::Warning),
            "notes": self.count(Severity::Note),
            "checked": {
                "argocdCm": self.configs,
                "otherSources": self.other_sources,
                "validatedSources": self.validated_sources,
                "workloads": self.workloads,
            },
        })
    }
}

impl fmt::Display for CheckResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for diagnostic in &self.diagnostics {
            diagnostic.fmt(f)?;
        }
        let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let totals = [Severity::Error, Severity::Warning, Severity::Note]
            .map(|severity| counted(self.count(severity), &severity.to_string()));
        let workloads = counted(self.workloads, "annotated workload");
        let others = [(self.other_sources, "other Argo CD source"), (self.validated_sources, "validated source")];
        let others = others
            .map(|(count, noun)| if count == 0 { String::new() } else { format!(", {}", counted(count, noun)) })
            .concat();
        writeln!(f, "checked {} argocd-cm{others} and {workloads}: {}", self.configs, totals.join(", "))
    }
}
