//! Which policy is in force: the one that the annotations give, or the last good one.

use std::collections::BTreeSet;

use super::{
    surroundings::{OwnerChain, Ownership},
    templated::as_templated,
    written::WrittenSettings,
};
use crate::{
    model::{
        digest::Digest,
        key_reference::{KeyReference, MAX_REFERENCES},
        objects::{Meta, pod::PodSpec},
        source::Source,
    },
    policy::{
        self, MAX_SOURCES, Parsed, Policy,
        annotations::{PROFILE, Problem},
        form::Form,
        profile::LazyProfiles,
        references::References,
    },
};

/// The policy that applies now, and what is wrong with the settings as they are written.
pub struct InForce {
    pub policy: Policy,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    pub fallback: Fallback,
    /// Tells one version of the written settings from the next.
    pub written: Digest,
}

/// What stands in for settings that have errors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fallback {
    LastGood,
    Defaults,
    /// There are no last good settings, and the defaults could act where the owner ruled that out.
    Hold,
}

/// Keeps the policy in force up to date, with the sources that Reloader's name patterns and references bring in.
pub struct PolicyKeeper {
    profiles: &'static LazyProfiles,
    pub form: Form,
    in_force: Option<InForce>,
    discovered: BTreeSet<Source>,
    references: References,
}

impl PolicyKeeper {
    /// `known` are the sources that an earlier run of the sidecar watched.
    pub fn new(profiles: &'static LazyProfiles, known: BTreeSet<Source>) -> Self {
        Self { profiles, form: Form::Sidecar, in_force: None, discovered: known, references: References::new() }
    }

    /// `None` until the settings have been read once.
    pub fn in_force(&self) -> Option<&InForce> {
        self.in_force.as_ref()
    }

    /// Reads the settings again, and updates `last_good`. Changes nothing while they cannot be read.
    pub fn read(&mut self, owner_chain: &OwnerChain, last_good: &mut Option<WrittenSettings>) {
        let Some(pod) = &owner_chain.pod else { return };
        let has_no_workload =
            owner_chain.followed().is_none() && !matches!(owner_chain.ownership(), Ownership::Unknown);
        let mut in_force = if let Some((_, workload)) = owner_chain.workload() {
            let spec = as_templated(&pod.spec, &workload.template().spec);
            self.resolve(WrittenSettings::of(workload), &workload.metadata, &spec, last_good)
        } else if has_no_workload {
            let written = WrittenSettings::new(&pod.metadata.annotations, &pod.metadata.annotations);
            self.resolve(written, &pod.metadata, &pod.spec, last_good)
        } else if owner_chain.has_lost_its_workload() && self.in_force.is_none() {
            // An orphan goes on watching, so that it knows exactly what it has missed once it is adopted.
            let Some(written) = last_good.clone() else { return };
            self.resolve(written, &pod.metadata, &pod.spec, last_good)
        } else {
            return;
        };

        self.discovered.retain(|source| in_force.policy.patterns.iter().any(|pattern| pattern.matches(source)));
        let used: Vec<Source> = in_force.policy.uses.iter().map(|found| found.source.clone()).collect();
        for source in used.into_iter().chain(self.discovered.clone()) {
            adopt(&mut in_force, &mut self.discovered, source);
        }
        follow(&mut in_force, &self.references);
        self.in_force = Some(in_force);
    }

    /// Follows the references that `holder` has now. Returns whether they differ from those that it had.
    pub fn note_references(&mut self, holder: &Source, held: Vec<KeyReference>) -> bool {
        if self.references.get(holder).map_or(&[][..], Vec::as_slice) == held {
            return false;
        }
        self.references.insert(holder.clone(), held);
        if let Some(in_force) = &mut self.in_force {
            follow(in_force, &self.references);
        }
        true
    }

    fn resolve(
        &self,
        written: WrittenSettings,
        owner: &Meta,
        spec: &PodSpec,
        last_good: &mut Option<WrittenSettings>,
    ) -> InForce {
        let read = |WrittenSettings(workload, template): &WrittenSettings| {
            let namespace = owner.namespace.as_deref();
            self.form.read(
                &policy::PolicyInput { namespace, labels: &owner.labels, workload, template, spec },
                self.profiles,
            )
        };
        let Parsed { mut policy, errors, warnings } = read(&written);
        let digest = written.digest();
        if errors.is_empty() {
            *last_good = Some(written);
        } else if let Some(good) = last_good {
            // `reroll/suspend` is the brake, so it works whatever else is wrong.
            let suspend = policy.settings.suspend;
            policy = read(good).policy;
            policy.settings.suspend |= suspend;
        }
        let fallback = match last_good {
            Some(_) => Fallback::LastGood,
            None if errors.iter().any(Problem::lifts_a_restraint) => Fallback::Hold,
            None => Fallback::Defaults,
        };
        InForce { policy, errors, warnings, fallback, written: digest }
    }

    /// Watches `source` from now on, if its name matches a pattern.
    pub fn discover(&mut self, source: Source) {
        if let Some(in_force) = &mut self.in_force {
            adopt(in_force, &mut self.discovered, source);
        }
    }

    /// Forgets the discovered sources that are `gone`, and returns them. They leave the policy at the next reading.
    pub fn forget_discovered(&mut self, gone: impl Fn(&Source) -> bool) -> Vec<Source> {
        self.discovered.extract_if(.., |source| gone(source)).collect()
    }
}

fn follow(in_force: &mut InForce, references: &References) {
    let cause = format!(
        "the settings have more than {MAX_REFERENCES} references, or bring the sources to more than {MAX_SOURCES}. \
         The rest are not watched; keep the values in fewer Secrets and keys"
    );
    let too_many = Problem::new(PROFILE, cause);
    in_force.warnings.retain(|warning| *warning != too_many);
    if !in_force.policy.follow(references) {
        in_force.warnings.push(too_many);
    }
}

fn adopt(in_force: &mut InForce, discovered: &mut BTreeSet<Source>, source: Source) {
    if !in_force.policy.adopt(&source) {
        let cause =
            format!("its patterns match more than {MAX_SOURCES} sources, and the rest are not watched; narrow them");
        let problem = Problem::new("reloader.stakater.com", cause);
        if !in_force.warnings.contains(&problem) {
            in_force.warnings.push(problem);
        }
    }
    // One past the limit is remembered, so that the warning outlasts the next reading of the annotations.
    if discovered.len() <= MAX_SOURCES && in_force.policy.patterns.iter().any(|pattern| pattern.matches(&source)) {
        discovered.insert(source);
    }
}
