//! The gate: no restart into a config that the program cannot start with.

use std::collections::BTreeSet;

use super::{input::ObservedSource, rule::Hold, sources::KnownSources};
use crate::{
    model::{
        clock::{MAX_SKEW, Time},
        digest::{Digest, Hasher},
        finding::{Finding, Severity},
        objects::pod::Pod,
        source::Source,
    },
    policy::profile::Gate,
};

/// The state of the gate for one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct GateVerdict {
    pub source: Source,
    /// The version of the source that was checked. `None` while the live one has not been.
    pub version: Option<String>,
    /// Errors and warnings that concern the pod. Those that hold restarts come first.
    pub findings: Vec<GateFinding>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GateFinding {
    pub finding: Finding,
    /// False for a warning, and for an error that the pod evidently runs with.
    pub holds: bool,
    /// The same in every replica, and different for each value of the key.
    pub occurrence: Digest,
}

impl GateVerdict {
    pub(super) fn of(gate: &Gate, sources: &KnownSources, inherited: Option<&BTreeSet<String>>, now: Time) -> Self {
        let mut verdict = Self { source: gate.source.clone(), version: None, findings: Vec::new() };
        let Some(live) = sources.get(&gate.source).filter(|_| sources.is_up_to_date(&gate.source, now)) else {
            return verdict;
        };
        let Some(findings) = &live.findings else { return verdict };
        verdict.version = Some(live.sighting.version.clone());
        for finding in findings.iter().filter(|finding| finding.severity != Severity::Note && gate.concerns(finding)) {
            let is_inherited = inherited.is_some_and(|errors| errors.contains(&finding.identity()));
            let entry = live.sighting.keys.as_ref().and_then(|keys| keys.get(&finding.key));
            let value = entry.map(|entry| entry.bytes.keyed(&live.uid)).unwrap_or_default();
            verdict.findings.push(GateFinding {
                finding: finding.clone(),
                holds: finding.severity == Severity::Error && !is_inherited,
                occurrence: Hasher::default().add(finding.identity()).add(value).finish(),
            });
        }
        verdict.findings.sort_by_key(|found| !found.holds);
        verdict
    }

    /// Why the gate is shut, if it is.
    pub(super) fn hold(&self) -> Option<Hold> {
        if self.version.is_none() {
            return Some(Hold::Unreachable);
        }
        self.findings.iter().any(|found| found.holds).then_some(Hold::ConfigInvalid)
    }
}

/// Updates the errors that the pod started with, after a check of `live`.
pub(super) fn note_inherited_errors(inherited: &mut Option<BTreeSet<String>>, live: &ObservedSource, pod: &Pod) {
    let findings = live.findings.iter().flatten();
    let errors: BTreeSet<String> =
        findings.filter(|finding| finding.severity == Severity::Error).map(Finding::identity).collect();
    match inherited {
        // An error that was fixed is new when it returns: the pod may have started only once it was gone.
        Some(inherited) => inherited.retain(|error| errors.contains(error)),
        None if was_edited_since_the_start(live, pod) => *inherited = Some(BTreeSet::new()),
        None => *inherited = Some(errors),
    }
}

fn was_edited_since_the_start(live: &ObservedSource, pod: &Pod) -> bool {
    let starts = pod.starts().filter(|(container, _)| !pod.spec.runs_once(container));
    let (Some(started), Some(edited)) = (starts.map(|(_, started)| started).min(), live.sighting.edited) else {
        return false;
    };
    edited > pod.created() && edited + MAX_SKEW >= started
}
