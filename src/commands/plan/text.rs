//! A plan as people read it.

use std::fmt;

use super::outcome::{ChangePlan, EmptySide, PlannedEffect, PlannedRefresh, WorkloadPlan};
use crate::commands::cluster::printable;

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
    pub(super) fn verdict(&self) -> String {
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
    pub(super) fn summary(&self) -> String {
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
        writeln!(f, "{}", self.summary())
    }
}
