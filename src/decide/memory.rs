//! All that must outlive a restart of the sidecar, including the change that is pending. It is the content of the
//! baseline file.
//!
//! A field that is added to this format needs a default, so that the files of earlier releases still open.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    baseline::{Baseline, timeline::Timeline},
    dependents::ledger::Ledger,
    in_force::WrittenSettings,
    preflight::InheritedErrors,
    rollouts::{Attempt, Tried},
};
use crate::{
    model::{clock::Time, digest::Digest, source::Source},
    workload::WorkloadName,
};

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
    /// The checksum of the latest rollout that this pod needed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated_by: Option<String>,
    /// A sidecar's copy of what its reconciler knows of the whole workload.
    #[serde(flatten)]
    pub of_the_workload: WorkloadMemory,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadMemory {
    pub attempt: Option<Attempt>,
    /// A copy of the record of refreshes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ledger: Option<Ledger>,
    /// Since when the rollout has waited only for the dependents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_since: Option<Time>,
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

/// Constant churn delays a change by at most this many debounces.
const MAX_DEBOUNCES: u32 = 12;

/// A change that the pod has not got yet, and the times that the debounce goes by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    /// When the pod became stale.
    pub since: Time,
    /// The first edit of the latest run of edits.
    pub burst: Time,
    /// The last edit.
    pub edited: Time,
    /// A keyed digest of the relevant keys as they are live. It changes with each edit.
    pub fingerprint: Digest,
    pub checksum: String,
    /// The same in every replica, and different when the same edit is made again.
    pub occurrence: Digest,
    /// Set while a changed source is a hook of a release that is not known to be over: when the wait for it began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release_began: Option<Time>,
}

impl Pending {
    /// One edit, of which only the time and the fingerprint are known.
    pub fn at(now: Time, fingerprint: Digest) -> Self {
        Self {
            since: now,
            burst: now,
            edited: now,
            fingerprint,
            checksum: String::new(),
            occurrence: fingerprint,
            release_began: None,
        }
    }

    /// What is pending after this step, given what was pending `before` it.
    pub fn following(self, before: Option<Self>, debounce: Duration) -> Self {
        let Some(before) = before else { return self };
        if before.fingerprint == self.fingerprint {
            return Self { checksum: self.checksum, ..before };
        }
        let continues_the_burst = self.edited < before.edited + debounce;
        let burst = if continues_the_burst { before.burst } else { self.burst };
        Self { since: before.since, burst, release_began: before.release_began, ..self }
    }

    /// `latest` is when the newest hook was made. A release that is tried again and again makes its hooks anew each
    /// time, so a new wait begins only once the change has had as long to get through.
    pub fn note_release(&mut self, latest: Option<Time>, timeout: Duration) {
        let earlier = self.release_began.filter(|began| latest < Some(*began + timeout + timeout));
        self.release_began = latest.map(|latest| earlier.unwrap_or(latest));
    }

    /// When the debounce ends, if no more edits come.
    pub fn quiet_at(&self, debounce: Duration) -> Time {
        (self.edited + debounce).min(self.burst + debounce.saturating_mul(MAX_DEBOUNCES))
    }
}
