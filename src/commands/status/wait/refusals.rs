//! Tells a reload or a patch that fails now from one that failed before the latest edit. No I/O.
//!
//! A sidecar tries again at least every 30 s, and counts each failure. So a count that rises while `--wait` looks on,
//! with the config unchanged, is a failure of the live config. No clock and no Event is needed for that.

use std::collections::BTreeMap;

use crate::commands::status::{facts::WorkloadFacts, metrics::SidecarMetrics};

/// For each pod that is acting on a change, by namespace and name: its metrics when it was first seen to.
#[derive(Default)]
pub struct Refusals(BTreeMap<(String, String), SidecarMetrics>);

impl Refusals {
    /// Takes note of one look at a workload. Returns the pods that have tried to deliver the change, and failed.
    pub fn note(&mut self, facts: &WorkloadFacts) -> Vec<String> {
        let mut refused = Vec::new();
        for (pod, now) in facts.answers() {
            let key = (facts.workload.namespace().to_owned(), pod.to_owned());
            if !now.stale || now.hold.is_some() {
                self.0.remove(&key);
                continue;
            }
            let first = self.0.entry(key).or_insert_with(|| now.clone());
            let is_same_config =
                now.sources().map(|it| it.to_string()).all(|it| first.judged.get(&it) == now.judged.get(&it));
            if !is_same_config || now.failed_actions < first.failed_actions {
                first.clone_from(now);
            } else if now.failed_actions > first.failed_actions {
                refused.push(pod.to_owned());
            }
        }
        refused
    }
}
