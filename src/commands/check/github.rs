//! Findings as workflow commands, which GitHub Actions shows as annotations on a pull request.

use super::{diagnostic::Diagnostic, error::Error, outcome::CheckResult};
use crate::{manifest, model::finding::Severity};

/// One annotation for each finding, and then the totals.
pub fn for_findings(outcome: &CheckResult) -> String {
    let of_finding = |found: &Diagnostic| annotation(found.severity, Some((&found.file, found.line)), &found.message());
    outcome.diagnostics.iter().map(of_finding).chain([outcome.totals()]).collect()
}

/// The annotation for input that could not be checked.
pub fn for_failure(error: &Error) -> String {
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
