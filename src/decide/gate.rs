//! The gate: no restart into a config that the program cannot start with.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{input::ObservedSource, rule::Hold, sources::KnownSources};
use crate::{
    model::{
        clock::{MAX_SKEW, Time},
        digest::{Digest, Hasher},
        finding::{Finding, Severity},
        objects::pod::Pod,
        premise::Premise,
        source::{Source, SourceKind},
    },
    policy::gate::{Circumstances, Gate, GatedSource},
};

/// The state of the gate for one pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GateResult {
    /// The version that was checked, of each source that exists.
    pub versions: Vec<(Source, String)>,
    /// Set while the live version of some source has not been checked.
    is_incomplete: bool,
    /// Errors and warnings that concern the pod. Those that hold restarts come first.
    pub findings: Vec<GateFinding>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GateFinding {
    pub source: Source,
    pub finding: Finding,
    /// False for a warning, and for an error that the pod evidently runs with.
    pub holds: bool,
    /// The field manager that wrote the key, if one is known.
    pub manager: Option<String>,
    /// The same in every replica, and different for each value of the key.
    pub occurrence: Digest,
}

impl GateResult {
    pub(super) fn of(gate: &Gate, sources: &KnownSources, inherited: &InheritedErrors, pod: &Pod, now: Time) -> Self {
        let view = GateView { gate, sources };
        let mut result = Self::default();
        for gated in &gate.sources {
            let source = &gated.source;
            // The Role may be from before this source was checked. What restarted then must restart now.
            if !gated.is_main && sources.is_refused(source) {
                continue;
            }
            let live = sources.get(source).filter(|_| sources.is_up_to_date(source, now));
            let Some((live, findings)) = live.and_then(|live| Some((live, live.checked(gated)?))) else {
                result.is_incomplete = true;
                continue;
            };
            if live.sighting.keys.is_some() {
                result.versions.push((source.clone(), live.sighting.version.clone()));
            }
            for finding in findings.filter(|finding| finding.severity != Severity::Note) {
                // A pod that a scale-up started on a key that does not parse must not roll the healthy ones onto it.
                let is_harmless = pod.is_ready() || !live.syntax.findings.contains(finding);
                let is_inherited =
                    is_harmless && inherited.of(gated).is_some_and(|errors| errors.contains(&finding.identity()));
                let must_be_new = gate.premises(finding).is_some_and(|premises| premises.contains(&Premise::New));
                if view.concerns(source, finding) == Some(true) && !(is_inherited && must_be_new) {
                    result.findings.push(GateFinding {
                        source: source.clone(),
                        finding: finding.clone(),
                        holds: finding.severity == Severity::Error && !is_inherited,
                        manager: live.writers.of([finding.key.as_str()]).pop_first().map(str::to_owned),
                        occurrence: occurrence(source, live, finding),
                    });
                }
            }
        }
        result.findings.sort_by_key(|found| !found.holds);
        result
    }

    /// Why the gate is shut, if it is.
    pub(super) fn hold(&self) -> Option<Hold> {
        if self.findings.iter().any(|found| found.holds) {
            return Some(Hold::ConfigInvalid);
        }
        self.is_incomplete.then_some(Hold::Unreachable)
    }

    /// Why the running program should not be made to read `source` again.
    ///
    /// An error counts even if this pod started with it. The pod may be crashing, while other replicas still work.
    pub(super) fn hold_for(&self, source: &Source) -> Option<Hold> {
        if self.errors_in(source).next().is_some() {
            return Some(Hold::ConfigInvalid);
        }
        self.versions.iter().all(|(checked, _)| checked != source).then_some(Hold::Unreachable)
    }

    pub(super) fn errors_in(&self, source: &Source) -> impl Iterator<Item = &GateFinding> {
        self.findings.iter().filter(move |found| found.finding.severity == Severity::Error && found.source == *source)
    }
}

/// It becomes part of an Event's name. Anyone could test guesses against that, so a secret value stays out.
fn occurrence(source: &Source, live: &ObservedSource, finding: &Finding) -> Digest {
    let mut hasher = Hasher::default();
    hasher.add(finding.identity());
    if source.kind != SourceKind::ConfigMap {
        return hasher.add(source.to_string()).add(&live.sighting.version).finish();
    }
    let entry = live.sighting.keys.as_ref().and_then(|keys| keys.get(&finding.key));
    hasher.add(entry.map(|entry| entry.bytes.keyed(&live.uid)).unwrap_or_default()).finish()
}

/// A gate, with what is known of its sources now.
#[derive(Clone, Copy)]
struct GateView<'a> {
    gate: &'a Gate,
    sources: &'a KnownSources,
}

impl GateView<'_> {
    /// Whether a finding in `source` affects the pod. `None` if that depends on a source that is not known.
    fn concerns(self, source: &Source, finding: &Finding) -> Option<bool> {
        let Some(premises) = self.gate.premises(finding) else { return Some(false) };
        let answers: Vec<_> = premises.iter().map(|premise| self.gate.meets(premise, source, &self)).collect();
        if answers.contains(&Some(false)) { Some(false) } else { (!answers.contains(&None)).then_some(true) }
    }
}

impl Circumstances for GateView<'_> {
    fn has_key(&self, stock: &Source, key: &str) -> Option<bool> {
        let live = self.sources.get(self.gate.by_stock_name(stock).map_or(stock, |gated| &gated.source))?;
        let entry = live.sighting.keys.as_ref().and_then(|keys| keys.get(key));
        Some(entry.is_some_and(|entry| entry.bytes != Digest::of("")))
    }
}

/// The errors that each of the gate's sources already had when the pod started. These are fields of the baseline file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InheritedErrors {
    #[serde(rename = "inherited_errors")]
    main: Option<BTreeSet<String>>,
    #[serde(rename = "other_inherited_errors", default, skip_serializing_if = "BTreeMap::is_empty")]
    others: BTreeMap<Source, Option<BTreeSet<String>>>,
}

impl InheritedErrors {
    /// `None` until the source has been checked once.
    fn of(&self, gated: &GatedSource) -> Option<&BTreeSet<String>> {
        if gated.is_main { self.main.as_ref() } else { self.others.get(&gated.source)?.as_ref() }
    }

    /// Brings them up to date after a source was read or checked.
    pub(super) fn update(&mut self, gate: &Gate, sources: &KnownSources, pod: &Pod) {
        let view = GateView { gate, sources };
        for gated in &gate.sources {
            let Some(live) = sources.get(&gated.source) else { continue };
            let Some(findings) = live.checked(gated) else { continue };
            // Running with an error proves nothing while another source keeps the program from meeting it.
            let is_met = |finding: &&Finding| view.concerns(&gated.source, finding) != Some(false);
            let errors = findings.filter(|finding| finding.severity == Severity::Error).filter(is_met);
            let errors: BTreeSet<String> = errors.map(Finding::identity).collect();
            let own = if gated.is_main { &mut self.main } else { self.others.entry(gated.source.clone()).or_default() };
            match own {
                // An error that was fixed is new when it returns: the pod may have started only once it was gone.
                Some(inherited) => inherited.retain(|error| errors.contains(error)),
                // A pod is often made a moment before its sources, so wait for the first content.
                None if live.sighting.keys.is_none() => {}
                None if was_edited_since_the_start(live, pod) => *own = Some(BTreeSet::new()),
                None => *own = Some(errors),
            }
        }
    }
}

fn was_edited_since_the_start(live: &ObservedSource, pod: &Pod) -> bool {
    let starts = pod.starts().filter(|(container, _)| !pod.spec.runs_once(container));
    let (Some(started), Some(edited)) = (starts.map(|(_, started)| started).min(), live.sighting.edited) else {
        return false;
    };
    edited > pod.created() && edited + MAX_SKEW >= started
}
