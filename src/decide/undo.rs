//! Notices when `kubectl rollout undo` changes reroll's settings.
//!
//! A ReplicaSet keeps a copy of each annotation that its Deployment has had, also of those that were removed later. An
//! undo replaces the Deployment's annotations with that copy.

use super::written::WrittenSettings;
use crate::model::{digest::Digest, last_change::LastChange, objects::workload::Workload};

/// The names of the settings that an undo has touched.
#[derive(Debug, Default, PartialEq)]
pub struct UndoneSettings {
    pub returned: Vec<String>,
    pub erased: Vec<String>,
    pub changed: Vec<String>,
    /// The generation of the Deployment that the undo made.
    pub generation: i64,
}

/// Set if the one step from `before` to `after` changed the settings, and went back to an earlier template.
///
/// `own_template` is the one that this pod was made from.
pub fn undone_settings(before: &Workload, after: &Workload, own_template: Option<Digest>) -> Option<UndoneSettings> {
    let last_rollout =
        |workload: &Workload| LastChange::of(&workload.template().metadata.annotations).map(|it| it.time);
    let template = after.spec.template.digest;
    let is_an_earlier_one = own_template == Some(template) || last_rollout(after) < last_rollout(before);
    let is_one_step = before.metadata.uid == after.metadata.uid
        && before.metadata.generation.checked_add(1) == Some(after.metadata.generation);
    let (WrittenSettings(old, _), WrittenSettings(new, _)) = (WrittenSettings::of(before), WrittenSettings::of(after));
    if !is_one_step || template == before.spec.template.digest || !is_an_earlier_one || old == new {
        return None;
    }
    let mut undone = UndoneSettings { generation: after.metadata.generation, ..UndoneSettings::default() };
    undone.erased = old.keys().filter(|name| !new.contains_key(*name)).cloned().collect();
    for (name, value) in new {
        match old.get(&name) {
            None => undone.returned.push(name),
            Some(old) if *old != value => undone.changed.push(name),
            Some(_) => {}
        }
    }
    Some(undone)
}
