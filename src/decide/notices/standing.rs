//! Which notices hold in a situation. The same situation always gives the same notices.

use std::collections::BTreeSet;

use super::{
    holds::HeldChange,
    names::Names,
    problems::{self, MAX_NOTICES},
    stalls, turns,
    watching::watching,
};
use crate::{
    decide::{alarm::Alarm, assessment::Assessment, in_force::InForce, rule::PodStanding, surroundings::OwnerChain},
    model::{
        notice::Notice,
        objects::workload::{Workload, WorkloadKind},
        source::Source,
    },
    policy::annotations::CONTAINERS,
};

/// All that notices are made from.
pub struct NoticeFacts<'a> {
    pub names: &'a Names,
    pub in_force: &'a InForce,
    pub assessment: &'a Assessment,
    pub workload: Option<(WorkloadKind, &'a Workload)>,
    /// Sources that were immutable at some time.
    pub immutable: &'a BTreeSet<Source>,
    pub is_terminating: bool,
}

pub fn about(facts: &NoticeFacts<'_>, alarm: &mut Alarm) -> Vec<Notice> {
    let NoticeFacts { names, in_force, assessment, immutable, .. } = *facts;
    let policy = &in_force.policy;
    let mut notices = Vec::new();
    // An old pod's sources may have been removed on purpose, along with its template.
    let speaks_for_the_workload = !matches!(assessment.standing, PodStanding::Old | PodStanding::Detached);
    if speaks_for_the_workload && !facts.is_terminating {
        notices.push(watching(policy));
        notices.extend(assessment.missing.iter().map(problems::missing));
        notices.extend(assessment.gate.iter().flat_map(problems::gate));
    }
    if let Some(pending) = &assessment.pending {
        let (debounce, dependency) = (policy.settings.debounce, policy.dependency.as_ref());
        let change = HeldChange { assessment, pending, debounce, immutable, dependency, names };
        notices.extend(assessment.decision.holds.iter().filter_map(|held| change.explain(*held, alarm)));
        if assessment.decision.roll {
            notices.extend(assessment.cached.first().map(|source| change.kubelet_cache(source)));
        }
    }
    if let (Some(stall), Some((kind, workload))) = (assessment.stall, facts.workload) {
        notices.push(stalls::explain(stall, kind, workload, &assessment.checksum, names));
    }
    notices.extend(turns::about(assessment, names));
    notices
}

/// These need no source to have been read.
pub fn about_the_settings(in_force: &InForce, owner_chain: &OwnerChain) -> Vec<Notice> {
    let standing = owner_chain.standing();
    // `reroll/containers` may rightly name a container that only the current template has.
    let has_every_container = matches!(standing, PodStanding::Current | PodStanding::Unrollable);
    let errors = in_force.errors.iter().filter(|error| error.annotation != CONTAINERS || has_every_container);
    let errors = errors.map(|error| problems::setting_error(error, in_force));
    let unfit = in_force.policy.settings.unfit_for(owner_chain.followed().map(|workload| workload.kind));
    let warnings = in_force.warnings.iter().chain(&unfit).map(|warning| problems::setting_warning(warning, in_force));
    errors.chain(warnings).take(MAX_NOTICES).collect()
}
