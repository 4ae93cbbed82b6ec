//! A plan as data, which `-o json` prints, as text, and as a comment on a pull request.

use std::fmt;

use serde::Serialize;

use crate::{
    commands::{check::report::Diagnostic, terminal::printable},
    decide::{dependents::ledger::KeySet, work::Changes},
    model::{source::Source, wording},
};

#[derive(Debug, Default, Serialize)]
pub struct ChangePlan {
    /// Only those to which something happens, or of which there is something to say.
    pub workloads: Vec<WorkloadPlan>,
    pub unaffected: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty: Option<EmptySide>,
    /// The mistakes that the change brings into Argo CD's cluster Secrets and notifications. They hold no restart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Diagnostic>,
}

/// The input that holds no manifests. The application is new or removed, or else a render has failed.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EmptySide {
    Old,
    New,
}

/// Holds the names of keys, and never a Secret's value.
#[derive(Clone, Debug, Serialize)]
pub struct WorkloadPlan {
    pub namespace: Option<String>,
    pub workload: String,
    pub outcome: PlannedEffect,
    /// Why it is held, as the metric `reroll_held` names it.
    pub held: Option<&'static str>,
    pub keys: Changes,
    pub refresh: Option<PlannedRefresh>,
    pub notes: Vec<String>,
}

/// The Argo CD Applications that would be refreshed. Only the cluster knows their names.
#[derive(Clone, Debug, Serialize)]
pub struct PlannedRefresh {
    /// Such as "those that manage apps/Deployment".
    pub applications: String,
    pub source: Source,
    pub keys: KeySet,
    /// Why it is held, as the metric `reroll_held` names it.
    pub held: Option<&'static str>,
}

impl WorkloadPlan {
    /// Whether that is its outcome. It also counts as held if only its refresh is.
    pub fn has(&self, outcome: PlannedEffect) -> bool {
        let holds_a_refresh = self.refresh.as_ref().is_some_and(|refresh| refresh.held.is_some());
        self.outcome == outcome || (outcome == PlannedEffect::Held && holds_a_refresh)
    }

    pub(super) fn add_new_notes(&mut self, notes: Vec<String>) {
        for note in notes {
            self.note_if(!self.notes.contains(&note), &note);
        }
    }

    pub(super) fn note_if(&mut self, applies: bool, note: &str) {
        if applies {
            self.notes.push(note.to_owned());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum PlannedEffect {
    Restart,
    TemplateChanged,
    MayRestart,
    Reload,
    MayReload,
    Refresh,
    Held,
    Report,
    Created,
    Removed,
    #[value(skip)]
    Nothing,
}

impl PlannedEffect {
    /// What it says of one workload, and its word in the summary.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Restart => ("restarts", "restarted by reroll"),
            Self::TemplateChanged => ("restarts anyway, since its pod template changed", "restarted anyway"),
            Self::MayRestart => ("may restart", "may restart"),
            Self::MayReload => ("may reload in place", "may reload"),
            Self::Reload => ("reloads in place", "reloaded"),
            Self::Refresh => ("refreshes Applications, and does not restart", "only refreshing"),
            Self::Held => ("is held", "held"),
            Self::Report => ("only reports the change", "reported"),
            Self::Created => ("is new", "new"),
            Self::Removed => ("is removed", "removed"),
            Self::Nothing => ("does not restart", "unaffected"),
        }
    }
}

impl WorkloadPlan {
    /// Such as "is held (window)". It has no text from the manifests.
    fn verdict(&self) -> String {
        let reason = self.held.map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("{}{reason}", self.outcome.words().0)
    }

    /// The lines below the verdict: the keys, the refresh and the notes.
    pub(super) fn details(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (source, keys) in &self.keys {
            lines.push(format!("{source}: {}", keys.iter().collect::<Vec<_>>().join(", ")));
        }
        if let Some(PlannedRefresh { applications, source, keys, held }) = &self.refresh {
            if self.keys.is_empty() {
                lines.push(format!("{source}: {}", keys.iter().cloned().collect::<Vec<_>>().join(", ")));
            }
            let when = if held.is_some() { " once nothing holds the refresh" } else { "" };
            lines.push(format!("refreshes Applications{when}: {applications}"));
        }
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        lines
    }
}

impl ChangePlan {
    /// One sentence that counts the workloads by their outcome.
    fn summary(&self) -> String {
        let (mut counts, mut unaffected) = (Vec::new(), self.unaffected);
        for group in self.workloads.chunk_by(|a, b| a.outcome == b.outcome) {
            match group[0].outcome {
                PlannedEffect::Nothing => unaffected += group.len(),
                outcome => counts.push(format!("{} {}", group.len(), outcome.words().1)),
            }
        }
        counts.push(format!("{unaffected} {}", PlannedEffect::Nothing.words().1));
        format!("Workloads: {}.", counts.join(", "))
    }
}

impl fmt::Display for EmptySide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (side, state) = match self {
            Self::Old => ("old", "new"),
            Self::New => ("new", "removed"),
        };
        write!(f, "the {side} manifests are empty; unless the application is {state}, see whether their render failed")
    }
}

impl fmt::Display for WorkloadPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        writeln!(f, "{}{} {}", printable(&self.workload), printable(&namespace), self.verdict())?;
        self.details().iter().try_for_each(|line| writeln!(f, "  {}", printable(line)))
    }
}

impl fmt::Display for ChangePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.workloads.iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        writeln!(f, "{}", self.summary())
    }
}

/// GitHub refuses a comment of more than 65,536 characters. The rest is for the last line, and for a pipeline's own text.
const MAX_BYTES: usize = 60_000;
const MAX_LINE_BYTES: usize = 600;
const MAX_LINES_PER_WORKLOAD: usize = 20;

/// The summary, and then as many items as fit in a comment: the workloads that are held, the findings, and the rest.
pub fn to_markdown(plan: &ChangePlan) -> String {
    let warning = plan.empty.map(|side| format!("> **Warning:** {side}.\n\n")).unwrap_or_default();
    let mut comment = format!("### reroll plan\n\n{warning}{}\n", plan.summary());
    let (held, others): (Vec<_>, Vec<_>) = plan.workloads.iter().partition(|entry| entry.has(PlannedEffect::Held));
    let mut items: Vec<String> = held.into_iter().map(list_item).collect();
    items.extend(plan.findings.iter().map(finding_item));
    items.extend(others.into_iter().map(list_item));
    if !items.is_empty() {
        comment.push('\n');
    }
    for (shown, item) in items.iter().enumerate() {
        if comment.len() + item.len() > MAX_BYTES {
            let rest = items.len() - shown;
            return format!("{comment}\n{rest} more did not fit in a comment. To see them all, use `-o text`.\n");
        }
        comment.push_str(item);
    }
    comment
}

fn list_item(entry: &WorkloadPlan) -> String {
    let namespace = entry.namespace.as_ref().map(|namespace| format!(" in {}", code(namespace))).unwrap_or_default();
    let mut lines = vec![format!("- {}{namespace} **{}**\n", code(&entry.workload), entry.verdict())];
    let details = entry.details();
    lines.extend(details.iter().take(MAX_LINES_PER_WORKLOAD).map(|line| format!("  - {}\n", code(line))));
    if details.len() > MAX_LINES_PER_WORKLOAD {
        lines.push(format!("  - and {} more\n", details.len() - MAX_LINES_PER_WORKLOAD));
    }
    lines.concat()
}

fn finding_item(finding: &Diagnostic) -> String {
    let lines: Vec<String> = finding.message().lines().map(|line| code(line.trim_start())).collect();
    format!("- **{}** {}\n", finding.severity, lines.join("\n  - "))
}

/// Text from the manifests, as a code span. Only there does GitHub make no link, mention or HTML of it.
/// A backtick or a line break could end the span, so they are replaced.
fn code(text: &str) -> String {
    format!("`{}`", printable(&wording::shortened(text, MAX_LINE_BYTES)).replace('`', "'"))
}
