//! The result of a whole run, as text and as JSON.

use std::fmt;

use serde_json::{Value, json};

use super::diagnostic::Diagnostic;
use crate::{
    commands::cluster::printable,
    model::{finding::Severity, wording},
};

/// How many bytes the text gives to the names of skipped files. The JSON has them all.
const ROOM_FOR_SKIPPED: usize = 300;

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
    /// The files that were left out, since they are not plain manifests.
    pub skipped: Vec<String>,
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
        let mut report = json!({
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
        });
        if !self.skipped.is_empty() {
            report["skipped"] = json!(self.skipped);
        }
        report
    }

    /// The last line of the output. It has no text from the input.
    pub fn totals(&self) -> String {
        let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let totals = [Severity::Error, Severity::Warning, Severity::Note]
            .map(|severity| counted(self.count(severity), &severity.to_string()));
        let workloads = counted(self.workloads, "annotated workload");
        let others = [(self.other_sources, "other Argo CD source"), (self.validated_sources, "validated source")];
        let others = others
            .map(|(count, noun)| if count == 0 { String::new() } else { format!(", {}", counted(count, noun)) })
            .concat();
        format!("checked {} argocd-cm{others} and {workloads}: {}\n", self.configs, totals.join(", "))
    }
}

impl fmt::Display for CheckResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for diagnostic in &self.diagnostics {
            diagnostic.fmt(f)?;
        }
        if !self.skipped.is_empty() {
            let files = wording::list(&self.skipped, ", ", ROOM_FOR_SKIPPED);
            writeln!(f, "skipped as templates or not manifests: {}", printable(&files))?;
        }
        f.write_str(&self.totals())
    }
}
