//! Which policy is in force: the one that the annotations give, or the last good one.
//!
//! The annotations can also change with `kubectl rollout undo`. A ReplicaSet keeps a copy of each annotation that its
//! Deployment has had, also of those that were removed later. An undo replaces the Deployment's annotations with that
//! copy.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::owner_chain::OwnerChain;
use crate::{
    model::{
        clock::Time,
        digest::{Digest, Hasher},
        meta::{Annotations, Meta},
        pod::{Container, EnvFrom, EnvVar, PodSpec, SIDECAR},
        snapshot::{KeyReference, MAX_REFERENCES},
        source::Source,
    },
    policy::{
        self, MAX_SOURCES, Parsed, Policy,
        annotations::{PROFILE, Problem, SUSPEND},
        defaults::{Defaults, Level},
        form::Form,
        profile::LazyProfiles,
        watched::References,
    },
    workload::Workload,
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
    form: Form,
    defaults: Defaults,
    in_force: Option<InForce>,
    discovered: BTreeSet<Source>,
    references: References,
}

impl PolicyKeeper {
    /// `known` are the sources that an earlier run of the sidecar watched.
    pub fn new(profiles: &'static LazyProfiles, form: Form, known: BTreeSet<Source>) -> Self {
        Self {
            profiles,
            form,
            defaults: Defaults::default(),
            in_force: None,
            discovered: known,
            references: References::new(),
        }
    }

    /// `None` until the settings have been read once.
    pub fn in_force(&self) -> Option<&InForce> {
        self.in_force.as_ref()
    }

    /// Returns whether they differ from those before. They apply from the next reading.
    pub fn inherit(&mut self, defaults: &Defaults) -> bool {
        let are_new = self.defaults != *defaults;
        if are_new {
            self.defaults = defaults.clone();
        }
        are_new
    }

    pub fn note_the_time(&mut self, now: Time) {
        if let Some(in_force) = &mut self.in_force {
            in_force.policy.settings.note_the_time(now);
        }
    }

    /// Reads the settings again, and updates `last_good`. Changes nothing while they cannot be read.
    pub fn read(&mut self, owner_chain: &OwnerChain, last_good: &mut Option<WrittenSettings>) {
        let Some(pod) = &owner_chain.pod else { return };
        let has_no_workload = owner_chain.followed().is_none() && owner_chain.knows_its_owner();
        let mut in_force = if let Some(workload) = owner_chain.workload() {
            let spec = as_templated(&pod.spec, &workload.template().spec);
            let mut in_force = self.resolve(WrittenSettings::of(workload), &workload.metadata, &spec, last_good);
            in_force.policy.settings.adapt_to(workload.kind);
            in_force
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
        let inherited = written.clone().inheriting(&self.defaults, self.form);
        let Parsed { mut policy, errors, warnings } = inherited.read(owner, spec, self.form, self.profiles);
        let digest = inherited.all.digest();
        if errors.is_empty() {
            *last_good = Some(written);
        } else if let Some(good) = last_good {
            // A suspension is the brake, so it works whatever else is wrong.
            let suspension = policy.settings.suspension;
            policy =
                good.clone().inheriting(&self.defaults, self.form).read(owner, spec, self.form, self.profiles).policy;
            policy.settings.suspension = suspension.or(policy.settings.suspension);
        }
        let is_in_a_default = |error: &Problem| inherited.levels.contains_key(&error.annotation);
        // No earlier state of a default is kept.
        let has_no_stand_in = |error: &&Problem| last_good.is_none() || is_in_a_default(error);
        let fallback = match last_good {
            _ if errors.iter().filter(has_no_stand_in).any(Problem::lifts_a_restraint) => Fallback::Hold,
            Some(_) => Fallback::LastGood,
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

/// The annotations that are settings: those on the workload, and those on its pod template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WrittenSettings(pub Annotations, pub Annotations);

impl WrittenSettings {
    pub fn new(workload: &Annotations, template: &Annotations) -> Self {
        let settings = |all: &Annotations| {
            let mut settings = all.clone();
            settings.retain(|name, _| policy::is_setting(name));
            settings
        };
        Self(settings(workload), settings(template))
    }

    pub fn of(workload: &Workload) -> Self {
        Self::new(&workload.metadata.annotations, &workload.template().metadata.annotations)
    }

    pub fn inheriting(mut self, defaults: &Defaults, form: Form) -> InheritedSettings {
        InheritedSettings { levels: defaults.apply(&mut self.0, &mut self.1, form), all: self }
    }

    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for (name, value) in self.0.iter().chain(&self.1) {
            hasher.add(name).add(value);
        }
        hasher.finish()
    }
}

/// A workload's settings, with the defaults that apply to it.
pub struct InheritedSettings {
    pub all: WrittenSettings,
    /// For those that are not its own.
    pub levels: BTreeMap<String, Level>,
}

impl InheritedSettings {
    /// The value of each that is set. The workload's wins over its template's.
    pub fn values(&self) -> Annotations {
        let mut values: Annotations = self.all.1.clone().into_iter().chain(self.all.0.clone()).collect();
        values.retain(|_, value| !value.is_empty());
        values
    }

    pub fn read(&self, owner: &Meta, spec: &PodSpec, form: Form, profiles: &LazyProfiles) -> Parsed {
        let (WrittenSettings(workload, template), namespace) = (&self.all, owner.namespace.as_deref());
        let mut parsed =
            form.read(&policy::PolicyInput { namespace, labels: &owner.labels, workload, template, spec }, profiles);
        // A default need not have an effect on every workload.
        parsed.warnings.retain(|warning| !self.levels.contains_key(&warning.annotation));
        for error in &mut parsed.errors {
            if let Some(level) = self.levels.get(&error.annotation) {
                error.cause.insert_str(0, &format!("as set for the {level}, "));
            }
        }
        if let Some(suspension) = &mut parsed.policy.settings.suspension {
            suspension.level = self.levels.get(SUSPEND).copied().unwrap_or_default();
        }
        parsed
    }
}

/// A pod's spec without what admission webhooks added, since the Role grants nothing for those parts.
///
/// It keeps the containers, volumes, mounts and variables that the workload's template has too.
fn as_templated(pod: &PodSpec, template: &PodSpec) -> PodSpec {
    let namesake = |own: &Container| template.all_containers().find(|other| other.name == own.name);
    let mut spec = pod.clone();
    // If the template has renamed every container, nothing can be told apart.
    if !spec.containers.iter().any(|own| own.name != SIDECAR && namesake(own).is_some()) {
        return spec;
    }
    for containers in [&mut spec.init_containers, &mut spec.containers] {
        containers.retain(|own| own.name == SIDECAR || namesake(own).is_some());
        for own in containers {
            if let Some(templated) = namesake(own) {
                keep_templated_parts(own, templated);
            }
        }
    }
    spec.volumes.retain(|volume| template.volumes.iter().any(|other| other.name == volume.name));
    spec
}

fn keep_templated_parts(own: &mut Container, templated: &Container) {
    let key_of = |variable: &EnvVar| variable.reference().map(|(source, reference)| (source, reference.key.clone()));
    own.env.retain(|variable| {
        let key = key_of(variable);
        key.is_none() || templated.env.iter().any(|other| key_of(other) == key)
    });
    let source_of = |from: &EnvFrom| from.reference().map(|(source, _)| source);
    own.env_from.retain(|from| templated.env_from.iter().any(|other| source_of(other) == source_of(from)));
    own.volume_mounts.retain(|mount| templated.volume_mounts.iter().any(|other| other.name == mount.name));
}

/// The names of the settings that an undo has touched.
#[derive(Debug, Default, PartialEq)]
pub struct UndoneSettings {
    pub returned: Vec<String>,
    pub erased: Vec<String>,
    pub changed: Vec<String>,
    /// The generation of the Deployment that the undo made.
    pub generation: i64,
}

/// Set if the one step from `before` to `after` changed the settings, and went back to an earlier template.
///
/// `own_template` is the one that this pod was made from.
pub fn undone_settings(before: &Workload, after: &Workload, own_template: Option<Digest>) -> Option<UndoneSettings> {
    let last_rollout = |workload: &Workload| workload.last_change().map(|it| it.time);
    let template = after.spec.template.digest;
    let is_an_earlier_one = own_template == Some(template) || last_rollout(after) < last_rollout(before);
    let is_one_step = before.metadata.uid == after.metadata.uid
        && before.metadata.generation.checked_add(1) == Some(after.metadata.generation);
    let (WrittenSettings(old, _), WrittenSettings(new, _)) = (WrittenSettings::of(before), WrittenSettings::of(after));
    if !is_one_step || template == before.spec.template.digest || !is_an_earlier_one || old == new {
        return None;
    }
    let mut undone = UndoneSettings { generation: after.metadata.generation, ..UndoneSettings::default() };
    undone.erased = old.keys().filter(|name| !new.contains_key(*name)).cloned().collect();
    for (name, value) in new {
        match old.get(&name) {
            None => undone.returned.push(name),
            Some(old) if *old != value => undone.changed.push(name),
            Some(_) => {}
        }
    }
    Some(undone)
}
