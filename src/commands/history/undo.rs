//! What `kubectl rollout undo` would do to reroll's settings.
//!
//! It restores the pod template. On a Deployment it also replaces the Deployment's own annotations with the copy on the
//! ReplicaSet. That copy never loses an annotation, so it can even hold one that was removed before the next rollout.

use std::collections::BTreeSet;

use serde::Serialize;

use super::stored::{StoredRevision, StoredWorkload};
use crate::{
    model::objects::{Annotations, workload::WorkloadKind},
    policy::annotations::{CONTAINERS, SETTINGS, URL, is_setting},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum UndoEffect {
    Restores,
    Changes,
    Erases,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct SettingChange {
    pub setting: String,
    pub effect: UndoEffect,
    /// The value after the undo, if there is one and it is safe to show.
    pub value: Option<String>,
}

pub fn setting_changes(workload: &StoredWorkload, target: &StoredRevision) -> Vec<SettingChange> {
    let now = settings(&workload.metadata.annotations, &workload.template.annotations);
    let kept = if workload.kind == WorkloadKind::Deployment { &target.metadata } else { &workload.metadata };
    let after = settings(&kept.annotations, &target.template.annotations);
    let mut changes = Vec::new();
    for name in now.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let effect = match (now.get(name), after.get(name)) {
            (old, new) if old == new => continue,
            (None, _) => UndoEffect::Restores,
            (_, None) => UndoEffect::Erases,
            _ => UndoEffect::Changes,
        };
        let value = after.get(name).filter(|_| is_safe_to_show(name)).cloned();
        changes.push(SettingChange { setting: name.clone(), effect, value });
    }
    changes
}

/// As for the sidecar, the workload's annotations win over the template's.
fn settings(workload: &Annotations, template: &Annotations) -> Annotations {
    let ours = template.iter().chain(workload).filter(|(name, _)| is_setting(name));
    ours.map(|(name, value)| (name.clone(), value.trim().to_owned())).collect()
}

/// A URL can hold a token, and so can a misspelt setting that was meant for one.
fn is_safe_to_show(name: &str) -> bool {
    SETTINGS.contains(&name) && ![URL, CONTAINERS].contains(&name)
}
