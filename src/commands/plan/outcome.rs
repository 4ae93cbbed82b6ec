//! A plan as data. It is also what `-o json` prints.

use serde::Serialize;

use crate::{
    decide::{dependents::ledger::KeySet, work::Changes},
    model::source::Source,
};

#[derive(Debug, Default, Serialize)]
pub struct ChangePlan {
    /// Only those to which something happens, or of which there is something to say.
    pub workloads: Vec<WorkloadPlan>,
    pub unaffected: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty: Option<EmptySide>,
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
