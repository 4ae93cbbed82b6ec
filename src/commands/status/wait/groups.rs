//! Tells a halted `reroll/group` whose failed workload may be getting its fix. No I/O.
//!
//! The others stay halted until that workload has judged the edit and tries again. If it is waited for too, its own
//! verdict says whether waiting can help.

use std::collections::BTreeSet;

use crate::{
    commands::status::{facts::WorkloadFacts, pod_groups::State, report::Report},
    decide::rule::Hold,
};

/// For each workload: whether its group has a member that is neither done nor waiting for its turn.
pub fn are_busy(workloads: &[WorkloadFacts], reports: &[Report]) -> Vec<bool> {
    let groups: Vec<_> = workloads.iter().map(group_of).collect();
    let mut busy = BTreeSet::new();
    for (group, report) in groups.iter().zip(reports) {
        if let Some(group) = group.as_ref().filter(|_| is_busy(report)) {
            busy.insert(group);
        }
    }
    groups.iter().map(|group| group.as_ref().is_some_and(|group| busy.contains(group))).collect()
}

/// The namespace and the name.
fn group_of(facts: &WorkloadFacts) -> Option<(&str, String)> {
    Some((facts.workload.namespace(), facts.workload.policy().policy.settings.turns.group?))
}

fn is_busy(report: &Report) -> bool {
    let is_in_the_queue = report.pods.iter().any(|pods| matches!(pods.hold, Some(Hold::Group | Hold::GroupHalted)));
    !is_in_the_queue && !matches!(report.state, State::Current | State::NoPods)
}
