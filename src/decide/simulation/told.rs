//! What one pod's sidecar has been told, and when. It lasts as long as the baseline file does.

use std::collections::{BTreeMap, BTreeSet};

use super::{scenario::SourceId, server::Revisions, time::Period};
use crate::model::clock::Time;

/// What it has been told of one source, or of one volume.
pub struct Readings {
    pub first_look: Time,
    pub first_revision: usize,
    pub revision: usize,
    /// The last time at which it knew the live state.
    pub in_touch: Time,
    /// For each write that a watch delivered: from the write until its arrival.
    pub deliveries: BTreeMap<usize, Period>,
    /// The times without a watch in which something was written.
    pub gaps: Vec<Period>,
}

impl Readings {
    pub fn new(revision: usize, now: Time) -> Self {
        let (deliveries, gaps) = (BTreeMap::new(), Vec::new());
        Self { first_look: now, first_revision: revision, revision, in_touch: now, deliveries, gaps }
    }

    pub fn note_list(&mut self, revision: usize, now: Time) {
        if revision != self.revision {
            self.gaps.push(Period { from: self.in_touch, to: now });
        }
        self.revision = revision;
    }

    pub fn note_delivery(&mut self, revision: usize, written: Time, now: Time) {
        self.deliveries.insert(revision, Period { from: written, to: now });
        self.revision = revision;
    }
}

#[derive(Default)]
pub struct Told {
    pub sources: BTreeMap<SourceId, Readings>,
    pub volumes: BTreeMap<SourceId, Readings>,
    pub denied: BTreeSet<SourceId>,
    /// As in the latest pod status: for each run, whether it has finished.
    pub runs: Vec<bool>,
    /// For each run, when a pod status first showed it.
    pub run_shown: Vec<Time>,
    pub preparations: BTreeSet<Time>,
    /// When the hook of the sidecar that began this baseline ended, or will at the latest.
    pub hook_ends: Time,
    /// Whether it was told that its workload is gone, and has not been told of another since.
    pub is_orphan: bool,
    /// Whether the running sidecar has been told in which container the process of `reroll/process` is.
    pub has_found_the_process: bool,
}

impl Told {
    pub fn note_status(&mut self, runs: &[bool], now: Time) {
        self.runs = runs.to_vec();
        self.run_shown.resize(runs.len(), now);
    }

    pub fn revisions(&self) -> Revisions {
        self.sources.iter().map(|(source, readings)| (*source, readings.revision)).collect()
    }
}
