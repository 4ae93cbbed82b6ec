//! Which policy is in force: the one that the annotations give, or the last good one.

use std::time::Duration;

use super::{Ownership, World, input::Subject};
use crate::{
    argocd::profile::PROFILES,
    model::{
        clock::Time,
        digest::{Digest, Hasher},
        objects::{
            Annotations,
            pod::{Container, PodSpec, SIDECAR},
        },
        source::Source,
    },
    policy::{self, MAX_SOURCES, Policy, annotations::Problem},
};

const LONG_GONE: Duration = Duration::from_mins(1);

pub struct InForce {
    pub policy: Policy,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// There is no last good policy, and the defaults could act where the owner ruled that out.
    pub unsafe_defaults: bool,
    /// Of the settings as they are written now.
    pub written: Digest,
}

impl World {
    pub(super) fn read_annotations(&mut self) {
        let Some(pod) = &self.pod else { return };
        let (meta, template, spec) = match (&self.seen, &self.owner) {
            (Some(seen), _) => {
                let template = seen.workload.template();
                (&seen.workload.metadata, &template.metadata, as_templated(&pod.spec, &template.spec))
            }
            (None, Ownership::Bare | Ownership::By(_)) if self.rollable_kind().is_none() => {
                (&pod.metadata, &pod.metadata, pod.spec.clone())
            }
            (None, _) => return,
        };
        let settings = |all: &Annotations| -> Annotations {
            all.iter()
                .filter(|(name, _)| policy::is_setting(name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect()
        };
        let written = (settings(&meta.annotations), settings(&template.annotations));
        let mut hasher = Hasher::default();
        for (name, value) in written.0.iter().chain(&written.1) {
            hasher.add(name).add(value);
        }
        let read = |(workload, template): &(Annotations, Annotations)| {
            policy::read(
                &policy::Subject {
                    namespace: meta.namespace.as_deref(),
                    labels: &meta.labels,
                    workload,
                    template,
                    spec: &spec,
                },
                &PROFILES,
            )
        };
        let policy::Parsed { mut policy, errors, warnings } = read(&written);
        if errors.is_empty() {
            self.memory.good_settings = Some(written);
        } else if let Some(good) = &self.memory.good_settings {
            // The brake works whatever else is wrong.
            let suspend = policy.settings.suspend;
            policy = read(good).policy;
            policy.settings.suspend |= suspend;
        }
        let unsafe_defaults = self.memory.good_settings.is_none() && errors.iter().any(Problem::lifts_a_restraint);
        self.discovered.retain(|source| policy.patterns.iter().any(|pattern| pattern.matches(source)));
        let used: Vec<Source> = policy.uses.iter().map(|by| by.source.clone()).collect();
        self.in_force = Some(InForce { policy, errors, warnings, unsafe_defaults, written: hasher.finish() });
        for source in used.into_iter().chain(self.discovered.clone()) {
            self.discover(source);
        }
        self.forget_unwatched();
    }

    pub(super) fn discover(&mut self, source: Source) {
        let Some(in_force) = &mut self.in_force else { return };
        let problem = Problem::new(
            "reloader.stakater.com",
            format!("its patterns match more than {MAX_SOURCES} sources, and the rest are not watched; narrow them"),
        );
        if !in_force.policy.adopt(&source) && !in_force.warnings.contains(&problem) {
            in_force.warnings.push(problem);
        }
        // One past the limit is remembered, so that the warning outlasts the next reading of the annotations.
        if self.discovered.len() <= MAX_SOURCES
            && in_force.policy.patterns.iter().any(|pattern| pattern.matches(&source))
        {
            self.discovered.insert(source);
        }
    }

    /// Frees the watch and the place of each source that only a pattern brought in, and that is long gone.
    pub(super) fn forget_deleted(&mut self, now: Time) {
        let is_long_gone = |source: &&Source| {
            self.live.get(source).is_some_and(|live| live.sighting.keys.is_none())
                && self.heard.get(&Subject::Source((*source).clone())).is_some_and(|heard| now >= *heard + LONG_GONE)
        };
        let gone: Vec<Source> = self.discovered.iter().filter(is_long_gone).cloned().collect();
        if self.memory.pending.is_none() && !gone.is_empty() {
            self.discovered.retain(|source| !gone.contains(source));
            self.read_annotations();
            self.memory.baseline.sources.retain(|source, _| !gone.contains(source) || self.live.contains_key(source));
        }
    }

    fn forget_unwatched(&mut self) {
        let Some(InForce { policy, .. }) = &self.in_force else { return };
        self.live.retain(|source, _| policy.sources.contains_key(source));
        self.heard
            .retain(|subject, _| !matches!(subject, Subject::Source(source) if !policy.sources.contains_key(source)));
        let volumes = policy.volumes();
        self.readable_volumes.retain(|volume| volumes.contains(volume.as_str()));
        self.troubles.retain(|subject, _| match subject {
            Subject::Source(source) => policy.sources.contains_key(source),
            Subject::Names(kind) => policy.patterns.iter().any(|pattern| pattern.kind == *kind),
            Subject::Volume(volume) => volumes.contains(volume.as_str()),
            Subject::Pod | Subject::Workload => true,
        });
        // The history of a source that may come back is worth keeping, within bounds.
        if self.memory.baseline.sources.len() > 2 * MAX_SOURCES {
            self.memory.baseline.sources.retain(|source, _| policy.sources.contains_key(source));
        }
    }
}

/// The pod's spec without what admission webhooks added, for which the Role grants nothing.
fn as_templated(pod: &PodSpec, template: &PodSpec) -> PodSpec {
    let is_templated =
        |own: &Container| own.name == SIDECAR || template.all_containers().any(|other| other.name == own.name);
    let mut spec = pod.clone();
    // If none is left, the template has renamed them, and nothing can be told apart.
    if spec.containers.iter().any(|own| own.name != SIDECAR && is_templated(own)) {
        spec.containers.retain(is_templated);
        spec.init_containers.retain(is_templated);
        spec.volumes.retain(|volume| template.volumes.iter().any(|other| other.name == volume.name));
    }
    spec
}
