//! What a run found, as text, as JSON and as annotations for GitHub Actions.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::Error;
use crate::{
    commands::{terminal::printable, workload::WorkloadManifest},
    manifest::{self, ManifestObject},
    model::{
        finding::{Finding, Severity},
        wording,
    },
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
    fn totals(&self) -> String {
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

/// Finding a key's line takes a search, so one object gets no more than this from one rule.
pub const MAX_PER_RULE: usize = 100;

/// One mistake: where it is, what it causes, and how to fix it.
#[derive(Debug, Serialize)]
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

/// One annotation for each finding, and then the totals.
pub fn github_findings(outcome: &CheckResult) -> String {
    let of_finding = |found: &Diagnostic| annotation(found.severity, Some((&found.file, found.line)), &found.message());
    outcome.diagnostics.iter().map(of_finding).chain([outcome.totals()]).collect()
}

/// The annotation for input that could not be checked.
pub fn github_failure(error: &Error) -> String {
    match error {
        Error::Manifest(manifest::Error::Invalid { file, line, cause }) => {
            annotation(Severity::Error, Some((file, *line)), cause)
        }
        _ => annotation(Severity::Error, None, &error.to_string()),
    }
}

fn annotation(severity: Severity, place: Option<(&str, usize)>, message: &str) -> String {
    let command = match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "notice",
    };
    // The job's log shows only the message, so that names the place too.
    let prefix = place.map(|(file, line)| format!("{file}:{line}: ")).unwrap_or_default();
    let properties = match place {
        Some((file, line)) if !is_a_pipe(file) => {
            format!("file={},line={line},", escape_property(file.trim_start_matches("./")))
        }
        _ => String::new(),
    };
    format!("::{command} {properties}title=reroll::{}\n", escape_message(&(prefix + message)))
}

/// Rendered manifests are no file of the repository.
fn is_a_pipe(file: &str) -> bool {
    file == "<stdin>" || file.starts_with("/dev/")
}

fn escape_message(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}
