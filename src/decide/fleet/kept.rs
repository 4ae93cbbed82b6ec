//! What must outlive a workload's judges, and the records in which the controller stores it.
//!
//! A field that is added to this format needs a default, so that the records of earlier releases still open.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{evictor::Round, terms::CaseId};
use crate::{
    decide::{
        PodJudge,
        baseline::{history::History, pick_up::PickUp, unlisted::Unlisted},
        gate::InheritedErrors,
        memory::Memory,
        rollouts::Tried,
        written::WrittenSettings,
    },
    model::{clock::Time, source::Source},
};

/// The part of a judge's memory that neither the history of the sources nor the cluster shows. It is mostly empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Keepsake {
    tried: Option<Tried>,
    /// Only while the settings have errors.
    good_settings: Option<WrittenSettings>,
    /// The checksum of a rollout that could be taken back, and since when the pods no longer need it.
    outdated_by: Option<(String, Option<Time>)>,
    unlisted: Unlisted,
    pick_up: PickUp,
    /// The errors that the pods run with, and when the newest of those pods was created.
    inherited_errors: Option<(InheritedErrors, Time)>,
}

impl Keepsake {
    /// `newest` is when the last of the pods that the judge stands for was created.
    pub(super) fn of(judge: &PodJudge, newest: Time) -> Self {
        let Memory { tried, good_settings, outdated_by, baseline, inherited_errors, .. } = &judge.memory;
        let has_errors = judge.in_force().is_some_and(|in_force| !in_force.errors.is_empty());
        Self {
            tried: tried.clone(),
            good_settings: good_settings.as_ref().filter(|_| has_errors).cloned(),
            outdated_by: outdated_by.clone().map(|checksum| (checksum, baseline.caught_up)),
            unlisted: baseline.unlisted.clone(),
            pick_up: baseline.pick_up,
            inherited_errors: (*inherited_errors != InheritedErrors::default())
                .then(|| (inherited_errors.clone(), newest)),
        }
    }

    pub(super) fn put_in(self, memory: &mut Memory) {
        if let Some((errors, _)) = self.inherited_errors.filter(|(_, newest)| memory.born <= *newest) {
            memory.inherited_errors = errors;
        }
        memory.last_rollout = self.tried.as_ref().map(|tried| tried.at);
        (memory.tried, memory.good_settings) = (self.tried, self.good_settings);
        (memory.baseline.unlisted, memory.baseline.pick_up) = (self.unlisted, self.pick_up);
        if let Some((checksum, caught_up)) = self.outdated_by {
            (memory.outdated_by, memory.baseline.caught_up) = (Some(checksum), caught_up);
        }
    }
}

/// All that is kept of one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kept {
    /// For the pods of each template.
    pub(super) by_revision: BTreeMap<Box<str>, Keepsake>,
    pub(super) evictions: Option<Round>,
}

/// It holds names, times and keyed digests, and never a value.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Record {
    Source { name: Source, history: History },
    Workload { id: CaseId, kept: Kept },
}
