//! The checks that hold a restart which would go wrong:
//!
//! - The gate: the program cannot start with the new config.
//! - Missing sources: a source or key that the pod needs is not there, so a new pod would not start.
//! - The dependency: the server that shares a password with the pod still runs with the old one.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    baseline::{Baseline, timeline::Timeline},
    hold::Hold,
    input::ObservedSource,
    memory::Memory,
    sources::KnownSources,
};
use crate::{
    model::{
        clock::{MAX_SKEW, Time},
        digest::{Digest, Hasher},
        finding::{Finding, Premise, Severity},
        meta::{Meta, Owner},
        pod::Pod,
        snapshot::KeyNames,
        source::{Source, SourceKind},
    },
    policy::{
        Policy,
        gate::{Circumstances, Gate, GatedSource},
        uses::{self, Lack, Use},
    },
    workload::{WorkloadKind, WorkloadName},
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
    pub(super) fn of(gate: &Gate, sources: &KnownSources, memory: &Memory, pod: &Pod, now: Time) -> Self {
        let (inherited, baseline) = (&memory.inherited_errors, &memory.baseline);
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
                let is_inherited = is_harmless
                    && !baseline.is_pinned_against(source, &finding.key)
                    && inherited.of(gated).is_some_and(|errors| errors.contains(&finding.identity()));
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

/// One source that is missing, or lacks a key.
#[derive(Clone, Debug, PartialEq)]
pub struct Missing {
    pub source: Source,
    /// `None` if the whole source is missing.
    pub key: Option<String>,
    /// False for a source that never existed, or that only a reference names. A pod starts without it.
    pub holds: bool,
    /// Nothing but a reference names it. It may also have lost the label that the program looks for.
    pub is_referred_to: bool,
    /// The same in every replica, and different when the same thing goes missing again.
    pub occurrence: String,
    /// When people should hear of it.
    pub tell_at: Time,
}

/// Helm, Argo CD and `kubectl replace --force` delete a source and create it again within this time.
const RECREATION: Duration = Duration::from_secs(10);

/// Finds what is missing, and remembers since which version of its source.
#[derive(Default)]
pub struct MissingTracker {
    since_version: BTreeMap<Source, String>,
}

impl MissingTracker {
    pub(super) fn find(&mut self, policy: &Policy, sources: &KnownSources, baseline: &Baseline) -> Vec<Missing> {
        let mut found = Vec::new();
        for (source, watched) in &policy.sources {
            let Some(live) = sources.get(source) else { continue };
            let keys = live.sighting.keys.as_ref();
            let deleted =
                baseline.sources.get(source).filter(|it| keys.is_none() && it.ever_existed() && !source.is_path());
            let tell_at = deleted.map_or(Time::EPOCH, |it| it.last_change() + RECREATION);
            let missing = |key, holds, occurrence| Missing {
                tell_at,
                source: source.clone(),
                key,
                holds,
                is_referred_to: watched.is_only_referred_to,
                occurrence,
            };
            match policy.uses_of(source).find_map(|by| by.lacks(keys)) {
                Some(Lack::Source) => found.push(missing(None, true, live.uid.clone())),
                Some(Lack::Key(key)) => {
                    let since =
                        self.since_version.entry(source.clone()).or_insert_with(|| live.sighting.version.clone());
                    found.push(missing(Some(key.to_owned()), true, since.clone()));
                }
                None if keys.is_none() && (watched.expected || source.is_path()) => {
                    let existed = baseline.sources.get(source).is_some_and(Timeline::ever_existed);
                    found.push(missing(None, existed, live.uid.clone()));
                }
                // A name that never existed may be part of a password that only looks like a reference.
                None if keys.is_none() && watched.is_only_referred_to => {
                    let existed = baseline.sources.get(source).is_some_and(Timeline::ever_existed);
                    found.extend(existed.then(|| missing(None, false, live.uid.clone())));
                }
                None => {}
            }
        }
        self.since_version.retain(|source, _| found.iter().any(|missing| missing.source == *source));
        found
    }
}

/// One of the server's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct DependencyPod {
    /// What to restart, such as `deployment/redis`, or `pod/redis` if no workload would replace it.
    pub workload: String,
    /// Whether it has a sidecar, which will probably restart it.
    pub has_sidecar: bool,
    created: Time,
    /// How each running container takes the source, and when it started.
    readers: Vec<(Use, Time)>,
}

/// Why a restart waits for the server.
#[derive(Clone, Debug, PartialEq)]
pub enum Awaited {
    /// Its pods have not been listed yet.
    Unknown,
    /// These workloads have pods that started before the change.
    Behind { workloads: BTreeSet<String>, restart_themselves: bool },
}

impl DependencyPod {
    /// `None` if the pod is on its way out, or no container of it runs with `source`.
    pub fn of(pod: &Pod, source: &Source) -> Option<Self> {
        let is_running = pod.starts().any(|(container, _)| !pod.spec.runs_once(container));
        let with_its_start = |by: Use| {
            let (_, started) = pod.starts().find(|(container, _)| *container == by.container)?;
            Some((by, started))
        };
        let mut spec = pod.spec.clone();
        spec.unpin(&pod.metadata.annotations);
        let uses = uses::find(&spec).into_iter().filter(|by| by.source == *source);
        let readers: Vec<_> = uses.filter_map(with_its_start).collect();
        (is_running && !readers.is_empty() && pod.metadata.deletion_timestamp.is_none()).then(|| Self {
            workload: workload_of(&pod.metadata),
            has_sidecar: pod.spec.sidecar().is_some(),
            created: pod.created(),
            readers,
        })
    }

    /// The times of the creation and of the edit are by the same clock, so that comparison goes first.
    fn is_behind(&self, keys: &KeyNames, changed: Time) -> bool {
        let takes_a_key = |by: &Use| keys.is_empty() || keys.iter().any(|key| by.covers(key));
        self.created < changed && self.readers.iter().any(|(by, started)| *started < changed && takes_a_key(by))
    }
}

fn workload_of(pod: &Meta) -> String {
    let deployment = WorkloadKind::Deployment.replica_set_stem(pod).map(|name| format!("deployment/{name}"));
    let owner = pod.controller().filter(|owner| WorkloadName::of(owner).is_some()).map(Owner::title);
    deployment.or(owner).unwrap_or_else(|| format!("pod/{}", pod.name))
}

/// `None` if a restart may go ahead. `keys` are those that changed, and `pods` is `None` until they are listed.
pub fn awaited_dependency(pods: Option<&[DependencyPod]>, timeline: &Timeline, keys: &KeyNames) -> Option<Awaited> {
    let Some(pods) = pods else { return Some(Awaited::Unknown) };
    let changed = timeline.last_change_of(keys);
    let behind: Vec<&DependencyPod> = pods.iter().filter(|pod| pod.is_behind(keys, changed)).collect();
    (!behind.is_empty()).then(|| Awaited::Behind {
        workloads: behind.iter().map(|pod| pod.workload.clone()).collect(),
        restart_themselves: behind.iter().all(|pod| pod.has_sidecar),
    })
}
