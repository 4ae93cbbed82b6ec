//! Tells a reload or a patch that fails now from one that failed before the latest edit. No I/O.
//!
//! A sidecar tries again at least every 30 s, and counts each failure. So a count that rises while `--wait` looks on,
//! with the config unchanged, is a failure of the live config. No clock and no Event is needed for that.

use std::collections::BTreeMap;

use crate::{commands::status::facts::WorkloadFacts, decide::status::ConfigStatus};

/// For each pod that is acting on a change, by namespace and name: its status when it was first seen to.
#[derive(Default)]
pub struct Refusals(BTreeMap<(String, String), ConfigStatus>);

impl Refusals {
    /// Takes note of one look at a workload. Returns the pods that have tried to deliver the change, and failed.
    pub fn note(&mut self, facts: &WorkloadFacts) -> Vec<String> {
        let mut refused = Vec::new();
        for (pod, now) in facts.answers() {
            let key = (facts.workload.namespace().to_owned(), pod.to_owned());
            if now.stale_since.is_none() || now.hold.is_some() {
                self.0.remove(&key);
                continue;
            }
            let first = self.0.entry(key).or_insert_with(|| now.clone());
            let is_same_config =
                now.sources().map(|it| it.to_string()).all(|it| first.judged_version(&it) == now.judged_version(&it));
            if !is_same_config || now.failed_tries < first.failed_tries {
                first.clone_from(now);
            } else if now.failed_tries > first.failed_tries {
                refused.push(pod.to_owned());
            }
        }
        refused
    }
}
