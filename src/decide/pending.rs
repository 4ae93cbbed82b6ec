//! A change that the pod has not got yet, and the times that the debounce goes by.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{clock::Time, digest::Digest};

/// Constant churn delays a change by at most this many debounces.
const MAX_DEBOUNCES: u32 = 12;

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
}

impl Pending {
    /// One edit, of which only the time and the fingerprint are known.
    pub fn at(now: Time, fingerprint: Digest) -> Self {
        Self { since: now, burst: now, edited: now, fingerprint, checksum: String::new(), occurrence: fingerprint }
    }

    /// What is pending after this step, given what was pending `before` it.
    pub fn following(self, before: Option<Self>, debounce: Duration) -> Self {
        let Some(before) = before else { return self };
        if before.fingerprint == self.fingerprint {
            return Self { checksum: self.checksum, ..before };
        }
        let continues_the_burst = self.edited < before.edited + debounce;
        Self { since: before.since, burst: if continues_the_burst { before.burst } else { self.burst }, ..self }
    }

    /// When the debounce ends, if no more edits come.
    pub fn quiet_at(&self, debounce: Duration) -> Time {
        (self.edited + debounce).min(self.burst + debounce.saturating_mul(MAX_DEBOUNCES))
    }
}
