//! Collects findings, and words what they have in common.

use std::fmt::{self, Display};

use crate::{
    model::finding::{Affected, Finding, Premise, Severity},
    policy::annotations::likely,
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

/// For a value that Argo CD does without.
pub const fn warning(effect: &'static str) -> Consequence {
    Consequence { severity: Severity::Warning, effect }
}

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

    pub fn finish(self) -> Vec<Finding> {
        self.findings.finish()
    }

    /// An empty report about the same text, for findings that may yet be discarded.
    pub fn draft(&self) -> Self {
        Self { holders: self.holders.clone(), affects: self.affects.clone(), ..Self::new(&self.key) }
    }

    /// Takes over the findings of a [`Self::draft`].
    pub fn accept(&mut self, draft: Self) {
        self.findings.extend(draft.finish());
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
            affects: if stops_controller { affected(&[CONTROLLER], &[]) } else { self.affects.clone() },
        }]);
    }

    pub fn fail(&mut self, failure: Consequence, line: Option<usize>, cause: impl Display, fix: impl Display) {
        self.add(failure.severity, line, cause, failure.effect, fix);
    }

    /// An error with which these components fail at start-up.
    pub fn stop(&mut self, stopped: Vec<Affected>, line: Option<usize>, cause: impl Display, fix: impl Display) {
        let effect = fail_at_start(&stopped);
        let before = std::mem::replace(&mut self.affects, stopped);
        self.add(Severity::Error, line, cause, &effect, fix);
        self.affects = before;
    }

    pub fn warn(&mut self, line: Option<usize>, cause: impl Display, effect: &str, fix: impl Display) {
        self.add(Severity::Warning, line, cause, effect, fix);
    }

    pub fn unchecked(&mut self, line: Option<usize>, cause: impl Display) {
        self.findings.extend([Finding { line: self.line_in_value(line), ..unchecked(&self.key, cause) }]);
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

/// The fix for a word that is none of `choices`.
pub fn choose(text: &str, choices: &[&str]) -> String {
    match likely(text, choices) {
        Some(choice) => format!("write {choice:?}"),
        None => format!("use one of {}", choices.join(", ")),
    }
}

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

// The values of the label `app.kubernetes.io/component`, as in profiles.yaml.
pub const CONTROLLER: &str = "application-controller";
pub const SERVER: &str = "server";
pub const REPO_SERVER: &str = "repo-server";
pub const APPLICATION_SETS: &str = "applicationset-controller";
pub const DEX: &str = "dex-server";

/// Each of the components, under the same premises.
pub fn affected(components: &[&str], premises: &[Premise]) -> Vec<Affected> {
    let one = |component: &&str| Affected { component: (*component).to_owned(), premises: premises.to_vec() };
    components.iter().map(one).collect()
}

/// The effect of an error that stops these components.
fn fail_at_start(affected: &[Affected]) -> String {
    let names: Vec<String> = affected.iter().map(|it| format!("argocd-{}", it.component)).collect();
    match &names[..] {
        [others @ .., last] if !others.is_empty() => format!("{} and {last} fail at start-up", others.join(", ")),
        _ => format!("{} fails at start-up", names.concat()),
    }
}
