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
    outcome::{Effect, Plan},
};
use crate::{
    manifest::{Document, Error},
    model::clock::Time,
    policy::form::Form,
};

/// `form` serves the workloads that have no sidecar. `now` is when the new manifests are applied, which matters for `reroll/window`.
pub fn plan(old: &[Document], new: &[Document], form: Form, now: Time) -> Result<Plan, Error> {
    let empty = match (old, new) {
        ([], _) => Some(EmptySide::Old),
        (_, []) => Some(EmptySide::New),
        _ => None,
    };
    let namespace = install::only_namespace(old, new);
    let (old, new) = (Install::read(old, namespace, form)?, Install::read(new, namespace, form)?);
    let mut plan = Plan { empty, ..Plan::default() };
    for id in old.workloads.keys().chain(new.workloads.keys()).collect::<BTreeSet<_>>() {
        let mut entry = WorkloadPlan {
            namespace: Some(id.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            workload: id.title.clone(),
            outcome: Effect::Nothing,
            held: None,
            keys: BTreeMap::new(),
            refresh: None,
            notes: Vec::new(),
        };
        match (old.side(id), new.side(id)) {
            (Some(old), Some(new)) => judge::judge(&old, &new, now, &mut entry)?,
            (Some(_), None) => entry.outcome = Effect::Removed,
            (None, _) => entry.outcome = Effect::Created,
        }
        if entry.outcome == Effect::Nothing && entry.notes.is_empty() {
            plan.unaffected += 1;
        } else {
            plan.workloads.push(entry);
        }
    }
    plan.workloads.sort_by_key(|entry| entry.outcome);
    Ok(plan)
}
