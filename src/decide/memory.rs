//! All that must outlive a restart of the sidecar. It is the content of the baseline file.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    decide::baseline::Baseline,
    model::{clock::Time, digest::Digest, objects::Annotations, source::Source},
};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub version: u32,
    pub born: Time,
    pub baseline: Baseline,
    pub pending: Option<Pending>,
    pub tried: Option<Tried>,
    pub attempt: Option<Attempt>,
    /// The latest rollout seen on the template, which an undo would take off it.
    pub last_rollout: Option<Time>,
    /// The last settings without an error: the workload's, and the template's.
    pub good_settings: Option<(Annotations, Annotations)>,
    /// The errors that argocd-cm already had when the pod started.
    pub inherited_errors: Option<BTreeSet<String>>,
    /// Sources that were immutable at some time. The kubelet stops following those.
    pub immutable: BTreeSet<Source>,
}

impl Memory {
    pub fn new(salt: String, now: Time) -> Self {
        Self { version: VERSION, born: now, baseline: Baseline { salt, ..Baseline::default() }, ..Self::default() }
    }
}

/// A change that the pod has not got yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub since: Time,
    /// The first and the last of the latest run of edits.
    pub burst: Time,
    pub edited: Time,
    /// Of the relevant keys as they are live, salted.
    pub fingerprint: Digest,
    pub checksum: String,
    /// The same in every replica, and different when the same edit is made again.
    pub occurrence: Digest,
}

/// Rollouts for one checksum, by any replica, that left this pod in place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    pub checksum: String,
    pub count: u32,
    pub at: Time,
}

/// A patch that was sent. If its reply is lost, the template shows whether it landed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub last_change: String,
    pub message: String,
}
