//! All that must outlive a restart of the sidecar. It is the content of the baseline file.
//!
//! A field that is added to this format needs a default, so that the files of earlier releases still open.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    baseline::{Baseline, timeline::Timeline},
    dependents::ledger::Ledger,
    gate::InheritedErrors,
    pending::Pending,
    rollouts::{Attempt, Tried},
    written::WrittenSettings,
};
use crate::model::{clock::Time, objects::workload::WorkloadName, source::Source};

pub const VERSION: u32 = 1;

/// The longest time for which the hook of a native sidecar holds the containers after it.
pub const LONGEST_HOOK: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub version: u32,
    /// When the sidecar first ran.
    pub born: Time,
    pub baseline: Baseline,
    pub pending: Option<Pending>,
    pub tried: Option<Tried>,
    pub attempt: Option<Attempt>,
    /// The latest rollout seen on the template. An undo would take it off there.
    pub last_rollout: Option<Time>,
    /// The last settings without an error.
    pub good_settings: Option<WrittenSettings>,
    #[serde(flatten)]
    pub inherited_errors: InheritedErrors,
    /// Sources that were immutable at some time. The kubelet stops following those.
    pub immutable: BTreeSet<Source>,
    /// The workload that owns the pod, or else the last one that did.
    #[serde(default)]
    pub workload: Option<WorkloadName>,
    /// A copy of the record of refreshes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ledger: Option<Ledger>,
    /// Since when the rollout has waited only for the dependents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_since: Option<Time>,
    /// The checksum of the latest rollout that this pod needed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated_by: Option<String>,
}

impl Memory {
    pub fn new(salt: String, now: Time) -> Self {
        Self { version: VERSION, born: now, baseline: Baseline::new(salt), ..Self::default() }
    }

    /// A pod that 0.1.0 found up to date is up to date, even where this release would find it stale.
    pub(super) fn migrate(&mut self) {
        if self.baseline.starts.is_migrating() && self.pending.is_none() {
            self.baseline.caught_up = self.baseline.sources.values().map(Timeline::seen).max();
        }
    }

    /// The hook ends with the first assessment, which does not wait for a source that fails to be read.
    pub(super) fn note_assessment(&mut self, now: Time) {
        self.baseline.hook_ended.get_or_insert(now.min(self.born + LONGEST_HOOK));
    }

    /// Remembers a rollout by any replica. `inherited` is the time of the one that this pod came from.
    pub(super) fn note_rollout(&mut self, at: Time, checksum: String, inherited: Option<Time>) {
        if Some(at) <= self.last_rollout {
            return;
        }
        self.last_rollout = Some(at);
        if Some(at) > inherited {
            self.tried = Some(Tried::after(self.tried.as_ref(), checksum, at));
        }
    }
}
