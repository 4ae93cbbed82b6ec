//! A plan as data. It is also what `--format json` prints.

use serde::Serialize;

use crate::{
    decide::{dependents::ledger::KeySet, work::Changes},
    model::source::Source,
};

#[derive(Debug, Default, Serialize)]
pub struct Plan {
    /// Only those to which something happens, or of which there is something to say.
    pub workloads: Vec<WorkloadPlan>,
    pub unaffected: usize,
}

/// Holds the names of keys, and never a Secret's value.
#[derive(Debug, Serialize)]
pub struct WorkloadPlan {
    pub namespace: Option<String>,
    pub workload: String,
    pub outcome: Effect,
    /// Why it is held, as the metric `reroll_held` names it.
    pub held: Option<&'static str>,
    pub keys: Changes,
    pub refresh: Option<PlannedRefresh>,
    pub notes: Vec<String>,
}

/// The Argo CD Applications that would be refreshed. Only the cluster knows their names.
#[derive(Debug, Serialize)]
pub struct PlannedRefresh {
    /// Such as "those that manage apps/Deployment".
    pub applications: String,
    pub source: Source,
    pub keys: KeySet,
    /// Why it is held, as the metric `reroll_held` names it.
    pub held: Option<&'static str>,
}

impl WorkloadPlan {
    pub(super) fn note_if(&mut self, applies: bool, note: &str) {
        if applies {
            self.notes.push(note.to_owned());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Restart,
    TemplateChanged,
    Reload,
    Refresh,
    Held,
    Report,
    Created,
    Removed,
    Nothing,
}
