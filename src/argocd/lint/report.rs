//! Collects the findings of one key, and words what they have in common.

use std::fmt::Display;

use super::{
    component::{self, CONTROLLER},
    findings::{self, Findings},
};
use crate::{
    model::{
        finding::{Finding, Severity},
        premise::Affected,
    },
    yaml::Node,
};

/// What becomes of Argo CD when it cannot read a value.
#[derive(Clone, Copy)]
pub struct Consequence {
    pub severity: Severity,
    pub effect: &'static str,
}

pub const STOPS_CONTROLLER: Consequence =
    Consequence { severity: Severity::Error, effect: "an application controller that restarts now fails at start-up" };

/// The findings of one key so far.
pub struct KeyReport {
    key: String,
    findings: Findings,
    /// The strings, outermost first, that hold the text now being read.
    holders: Vec<Node>,
    /// Whom the findings from now on affect. While it is empty, an error stops the application controller.
    pub affects: Vec<Affected>,
}

impl KeyReport {
    pub fn new(key: &str) -> Self {
        Self { key: key.to_owned(), findings: Findings::default(), holders: Vec::new(), affects: Vec::new() }
    }

    pub fn into_findings(self) -> Findings {
        self.findings
    }

    /// An empty report about the same text, for findings that may yet be discarded.
    pub fn draft(&self) -> Self {
        Self { holders: self.holders.clone(), affects: self.affects.clone(), ..Self::new(&self.key) }
    }

    /// Takes over the findings of a [`Self::draft`].
    pub fn accept(&mut self, draft: Self) {
        self.findings.extend(draft.findings.finish());
    }

    pub fn add(
        &mut self,
        severity: Severity,
        line: Option<usize>,
        cause: impl Display,
        effect: &str,
        fix: impl Display,
    ) {
        let stops_controller = severity == Severity::Error && self.affects.is_empty();
        self.findings.extend([Finding {
            severity,
            key: self.key.clone(),
            line: self.line_in_value(line),
            cause: cause.to_string(),
            effect: effect.to_owned(),
            fix: fix.to_string(),
            affects: if stops_controller { component::affected(&[CONTROLLER], &[]) } else { self.affects.clone() },
        }]);
    }

    pub fn fail(&mut self, failure: Consequence, line: Option<usize>, cause: impl Display, fix: impl Display) {
        self.add(failure.severity, line, cause, failure.effect, fix);
    }

    /// An error with which these components fail at start-up.
    pub fn stop(&mut self, stopped: Vec<Affected>, line: Option<usize>, cause: impl Display, fix: impl Display) {
        let effect = component::fail_at_start(&stopped);
        let before = std::mem::replace(&mut self.affects, stopped);
        self.add(Severity::Error, line, cause, &effect, fix);
        self.affects = before;
    }

    pub fn warn(&mut self, line: Option<usize>, cause: impl Display, effect: &str, fix: impl Display) {
        self.add(Severity::Warning, line, cause, effect, fix);
    }

    pub fn unchecked(&mut self, line: Option<usize>, cause: impl Display) {
        self.findings.extend([Finding { line: self.line_in_value(line), ..findings::unchecked(&self.key, cause) }]);
    }

    /// Checks the text of a string, with lines counted from its start.
    pub fn inside(&mut self, holder: &Node, check: impl FnOnce(&str, &mut Self)) {
        let Some(text) = holder.as_str() else { return };
        self.holders.push(holder.clone());
        check(text, self);
        self.holders.pop();
    }

    fn line_in_value(&self, line: Option<usize>) -> Option<usize> {
        let mut line = line;
        for holder in self.holders.iter().rev() {
            // Where a string's own lines cannot be traced, point at its start.
            line = Some(line.and_then(|line| holder.line_inside(line)).unwrap_or(holder.line));
        }
        line
    }
}

/// Text from the ConfigMap, short enough for an Event and safe for a terminal.
pub fn quote(text: &str) -> String {
    const MAX_CHARS: usize = 60;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The one of `choices` that `text` most likely misspells.
pub fn likely<'a>(text: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let text = text.chars().take(64).collect::<String>().to_lowercase();
    let distances = choices.into_iter().map(|choice| (strsim::osa_distance(&text, &choice.to_lowercase()), choice));
    distances.min().filter(|(distance, choice)| *distance <= (choice.len() / 4).max(2)).map(|(_, choice)| choice)
}

/// The fix for a word that is none of `choices`.
pub fn choose(text: &str, choices: &[&str]) -> String {
    match likely(text, choices.iter().copied()) {
        Some(choice) => format!("write {choice:?}"),
        None => format!("use one of {}", choices.join(", ")),
    }
}
