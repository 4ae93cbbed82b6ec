//! What going from one set of manifests to another would restart.
//!
//! The pods are taken to run the old config, and the sidecar's own rule then judges the new.

mod dependency;
mod install;
mod judge;
mod markdown;
mod outcome;
mod producer;
mod rehearsal;
mod template;
mod text;
mod uncertain;

use std::collections::{BTreeMap, BTreeSet};

use self::{
    install::Install,
    outcome::{EmptySide, WorkloadPlan},
};
pub use self::{
    markdown::to_markdown,
    outcome::{ChangePlan, PlannedEffect},
};
use crate::{
    manifest::{Document, Error},
    model::clock::Time,
    policy::form::Form,
};

/// `form` serves the workloads that have no sidecar. `now` is when the new manifests are applied, which matters for `reroll/window`.
pub fn plan(old: &[Document], new: &[Document], form: Form, now: Time) -> Result<ChangePlan, Error> {
    let empty = match (old, new) {
        ([], _) => Some(EmptySide::Old),
        (_, []) => Some(EmptySide::New),
        _ => None,
    };
    let namespace = install::only_namespace(old, new);
    let (old, new) = (Install::read(old, namespace, form)?, Install::read(new, namespace, form)?);
    let mut plan = ChangePlan { empty, ..ChangePlan::default() };
    for id in old.workloads.keys().chain(new.workloads.keys()).collect::<BTreeSet<_>>() {
        let mut entry = WorkloadPlan {
            namespace: Some(id.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            workload: id.title.clone(),
            outcome: PlannedEffect::Nothing,
            held: None,
            keys: BTreeMap::new(),
            refresh: None,
            notes: Vec::new(),
        };
        match (old.side(id), new.side(id)) {
            (Some(old), Some(new)) => judge::judge(&old, &new, now, &mut entry)?,
            (Some(_), None) => entry.outcome = PlannedEffect::Removed,
            (None, _) => entry.outcome = PlannedEffect::Created,
        }
        if entry.outcome == PlannedEffect::Nothing && entry.notes.is_empty() {
            plan.unaffected += 1;
        } else {
            plan.workloads.push(entry);
        }
    }
    plan.workloads.sort_by_key(|entry| entry.outcome);
    Ok(plan)
}
