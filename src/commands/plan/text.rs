//! A plan as people read it.

use std::fmt;

use super::outcome::{Effect, Plan, PlannedRefresh, WorkloadPlan};

impl Effect {
    /// What it says of one workload, and its word in the summary.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Restart => ("restarts", "restarted by reroll"),
            Self::TemplateChanged => ("restarts anyway, since its pod template changed", "restarted anyway"),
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

impl fmt::Display for WorkloadPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        let reason = self.held.map(|reason| format!(" ({reason})")).unwrap_or_default();
        writeln!(f, "{}{namespace} {}{reason}", self.workload, self.outcome.words().0)?;
        for (source, keys) in &self.keys {
            writeln!(f, "  {source}: {}", keys.iter().collect::<Vec<_>>().join(", "))?;
        }
        if let Some(PlannedRefresh { applications, source, keys, held }) = &self.refresh {
            if self.keys.is_empty() {
                writeln!(f, "  {source}: {}", keys.iter().cloned().collect::<Vec<_>>().join(", "))?;
            }
            let when = if held.is_some() { " once nothing holds the refresh" } else { "" };
            writeln!(f, "  refreshes Applications{when}: {applications}")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "  note: {note}"))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.workloads.iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        let (mut counts, mut unaffected) = (Vec::new(), self.unaffected);
        for group in self.workloads.chunk_by(|a, b| a.outcome == b.outcome) {
            match group[0].outcome {
                Effect::Nothing => unaffected += group.len(),
                outcome => counts.push(format!("{} {}", group.len(), outcome.words().1)),
            }
        }
        counts.push(format!("{unaffected} {}", Effect::Nothing.words().1));
        writeln!(f, "Workloads: {}.", counts.join(", "))
    }
}
