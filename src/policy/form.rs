//! The two ways to run reroll. Each reports the settings that only the other can carry out.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    action::Action,
    annotations::{ACTION, AUTO, CONTAINERS, FAST_SYNC, Problem, WATCH},
    containers::Reach,
    defaults::{AllDefaults, Defaults},
    peers::FOR_CONFIG_MAPS,
    pinning::Pinning,
    profile::LazyProfiles,
    reader::{Parsed, PolicyInput, is_setting, read_with_default},
    resolved::Policy,
};
use crate::model::source::{Source, SourceKind};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Form {
    #[default]
    Sidecar,
    Controller {
        /// Workloads with no annotation are served too.
        watches_all: bool,
        reads_config_maps: bool,
        reads_secrets: bool,
        follows_stores: bool,
        creates_jobs: bool,
        pinning: Pinning,
        is_a_dry_run: bool,
    },
}

impl Form {
    pub fn watches_all(self) -> bool {
        matches!(self, Self::Controller { watches_all: true, .. })
    }

    pub fn is_a_dry_run(self) -> bool {
        matches!(self, Self::Controller { is_a_dry_run: true, .. })
    }

    pub fn pinning(self) -> Pinning {
        if let Self::Controller { pinning, .. } = self { pinning } else { Pinning::Off }
    }

    /// The policy that this form carries out, with a warning for each setting that it cannot.
    pub fn read(self, subject: &PolicyInput<'_>, profiles: &LazyProfiles) -> Parsed {
        let mut parsed = read_with_default(subject, profiles, self.watches_all());
        let Parsed { policy, warnings, .. } = &mut parsed;
        if !matches!(self, Self::Controller { follows_stores: true, .. }) {
            warnings.extend(leave_out_stores(policy, subject));
        }
        match self {
            Self::Sidecar => warnings.extend(roll_in_place_of_evicting(policy)),
            Self::Controller { reads_config_maps, reads_secrets, .. } => {
                warnings.extend(report_in_place_of_reloading(policy));
                warnings.extend(leave_out_paths(policy));
                let mut left_out = Vec::new();
                left_out.extend((!reads_config_maps).then(|| leave_out_config_maps(policy, subject)).flatten());
                left_out.extend((!reads_secrets).then(|| leave_out_secrets(policy)).flatten());
                // Under `watches_all`, most workloads have asked for nothing.
                if subject.workload.keys().chain(subject.template.keys()).any(|name| is_setting(name)) {
                    warnings.extend(left_out);
                }
            }
        }
        policy.pinning = self.pinning();
        if self.is_a_dry_run() {
            (policy.pinning, policy.settings.refresh) = (Pinning::Off, false);
        } else {
            warnings.extend(policy.pin_warnings(policy.settings.rollback == Some(true)));
        }
        parsed
    }
}

/// What the controller's flags say of each namespace: whether it is served, and in which [`Form`].
///
/// The controller publishes it for `reroll status`. A field that an earlier controller does not publish has
/// the default under which that controller ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct ScopeRules {
    /// Nothing in these is served or read, whatever else selects them.
    pub ignored_namespaces: BTreeSet<String>,
    /// Workloads with no annotation are served too.
    pub watches_all: bool,
    /// `watches_all` does not apply in these.
    pub annotated_only: BTreeSet<String>,
    pub reads_config_maps: bool,
    pub reads_secrets: bool,
    /// It watches the rotations of CSI secret stores.
    pub follows_stores: bool,
    /// It starts Jobs for the CronJobs that ask for them.
    pub creates_jobs: bool,
    pub pinning: Pinning,
    /// Nothing in these is pinned.
    pub never_pinned: BTreeSet<String>,
    /// It changes no workload and no pod, and tells what it would have done.
    pub is_a_dry_run: bool,
}

impl Default for ScopeRules {
    fn default() -> Self {
        Self {
            ignored_namespaces: BTreeSet::new(),
            watches_all: false,
            annotated_only: BTreeSet::new(),
            reads_config_maps: true,
            reads_secrets: true,
            follows_stores: false,
            creates_jobs: false,
            pinning: Pinning::Off,
            never_pinned: BTreeSet::new(),
            is_a_dry_run: false,
        }
    }
}

impl ScopeRules {
    /// For a controller whose flags are not known.
    pub fn permissive() -> Self {
        Self { follows_stores: true, creates_jobs: true, pinning: Pinning::WithSecrets, ..Self::default() }
    }

    /// `selected` are the namespaces that a list or a selector has chosen. `None` is all.
    pub fn serves(&self, selected: Option<&BTreeSet<String>>, namespace: &str) -> bool {
        selected.is_none_or(|selected| selected.contains(namespace)) && !self.ignored_namespaces.contains(namespace)
    }

    pub fn defaults_in(&self, namespace: &str, all: &AllDefaults) -> Defaults {
        all.of(namespace, self.annotated_only.contains(namespace))
    }

    pub fn form_in(&self, namespace: &str) -> Form {
        Form::Controller {
            watches_all: self.watches_all && !self.annotated_only.contains(namespace),
            reads_config_maps: self.reads_config_maps,
            reads_secrets: self.reads_secrets,
            follows_stores: self.follows_stores,
            creates_jobs: self.creates_jobs,
            pinning: if self.never_pinned.contains(namespace) { Pinning::Off } else { self.pinning },
            is_a_dry_run: self.is_a_dry_run,
        }
    }
}

/// Only an annotation that is for secret stores alone gets a warning, unless the pod has nothing else to watch.
fn leave_out_stores(policy: &mut Policy, subject: &PolicyInput<'_>) -> Option<Problem> {
    let store = std::mem::take(&mut policy.stores).pop_first()?;
    let mut names = subject.workload.keys().chain(subject.template.keys()).filter(|name| is_setting(name));
    let name = names.find(|name| name.starts_with("secretproviderclass") || policy.watches_nothing())?;
    let cause = format!(
        "the rotations of {store} are not followed. Set permissions.csi in the controller's chart, or use the sidecar \
         and name the mounted folder in {WATCH}"
    );
    Some(Problem::new(name, cause))
}

fn roll_in_place_of_evicting(policy: &mut Policy) -> Option<Problem> {
    (policy.settings.action == Action::Evict).then(|| {
        policy.settings.action = Action::Rollout;
        Problem::new(ACTION, "evict needs the controller, so the sidecar rolls the pods instead; remove the sidecar")
    })
}

/// Whoever asked for a reload may have ruled out a restart.
fn report_in_place_of_reloading(policy: &mut Policy) -> Vec<Problem> {
    let (settings, mut warnings) = (&mut policy.settings, Vec::new());
    let own = settings.containers.values_mut().map(|action| (CONTAINERS, action));
    for (annotation, action) in own.chain([(ACTION, &mut settings.action)]).filter(|(_, it)| it.reload().is_some()) {
        let cause = format!("{action} needs the sidecar, so changes are only reported; add it with reroll inject");
        warnings.push(Problem::new(annotation, cause));
        *action = Action::Report;
    }
    if std::mem::take(&mut settings.fast_sync) {
        warnings.push(Problem::new(FAST_SYNC, "it has no effect without the sidecar"));
    }
    policy.reach = Reach::Unknown;
    policy.in_doubt.clear();
    warnings.dedup();
    warnings
}

fn leave_out_paths(policy: &mut Policy) -> Vec<Problem> {
    if let Some(gate) = &mut policy.gate {
        gate.sources.retain(|gated| !gated.source.is_path());
    }
    policy.path_mounts.clear();
    let warn = |path: Source| {
        Problem::new(WATCH, format!("{path} is not watched, since a path needs the sidecar; add it with reroll inject"))
    };
    policy.sources.extract_if(.., |source, _| source.is_path()).map(|(path, _)| warn(path)).collect()
}

/// One that the gate must check stays, since no restart is safe without it.
fn leave_out_config_maps(policy: &mut Policy, subject: &PolicyInput<'_>) -> Option<Problem> {
    let watched_something = !policy.watches_nothing();
    let is_gated = |source: &Source| policy.gate.as_ref().is_some_and(|gate| gate.get(source).is_some());
    let left_out = policy.sources.extract_if(.., |source, _| source.kind == SourceKind::ConfigMap && !is_gated(source));
    let named = left_out.filter(|(_, watched)| watched.rules.iter().any(|rule| rule.named)).count();
    let patterns = policy.patterns.extract_if(.., |pattern| pattern.kind == SourceKind::ConfigMap).count();
    if named + patterns > 0 {
        let reload = FOR_CONFIG_MAPS.reload;
        let is_reloaders = subject.workload.contains_key(reload) || subject.template.contains_key(reload);
        let cause = "its ConfigMaps are not watched, since the controller runs with --resources-to-ignore=configMaps";
        return Some(Problem::new(if is_reloaders { reload } else { WATCH }, cause));
    }
    let cause = "the pod uses only ConfigMaps, and the controller runs with --resources-to-ignore=configMaps";
    (watched_something && policy.watches_nothing()).then(|| Problem::new(AUTO, cause))
}

/// A Secret that someone has named stays, so that its workload is told that it cannot be read.
fn leave_out_secrets(policy: &mut Policy) -> Option<Problem> {
    let watched_something = !policy.watches_nothing();
    let is_gated = |source: &Source| policy.gate.as_ref().is_some_and(|gate| gate.get(source).is_some());
    policy.sources.retain(|source, watched| {
        source.kind != SourceKind::Secret || watched.rules.iter().any(|rule| rule.named) || is_gated(source)
    });
    let left_out = policy.patterns.extract_if(.., |pattern| pattern.kind == SourceKind::Secret).count();
    if watched_something && policy.watches_nothing() {
        return Some(Problem::new(AUTO, "the pod uses only Secrets, and the controller runs with --no-secrets"));
    }
    let cause = "its patterns are not followed, since the controller does not read Secrets";
    (left_out > 0).then(|| Problem::new("secret.reloader.stakater.com/reload", cause))
}
