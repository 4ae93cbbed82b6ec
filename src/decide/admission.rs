//! Which copies a new pod gets, and what a new copy holds.
//!
//! A revision's first pod makes its copies, with the live config. The exceptions are a config that has been taken back
//! and one that fails `reroll/validate`. For those the copy gets what the revision before it has.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{in_force::WrittenSettings, input::ObservedSource};
use crate::{
    model::{
        clock::Time,
        finding::{Finding, Severity},
        meta::Annotations,
        pin::{self, CopyNote, PINS, Sealer},
        pod::{Pod, PodSpec},
        snapshot::Snapshot,
        source::Source,
        stamp::{FORCED, LAST_CHANGE},
    },
    policy::{Parsed, Policy, defaults::Defaults, form::Form, profile::LazyProfiles, uses},
    workload::{Origin, Workload},
};

/// The policy for pods of the workload that have this spec.
pub fn policy_for(
    spec: &PodSpec,
    workload: &Workload,
    defaults: &Defaults,
    form: Form,
    profiles: &LazyProfiles,
) -> Parsed {
    let mut parsed =
        WrittenSettings::of(workload).inheriting(defaults, form).read(&workload.metadata, spec, form, profiles);
    parsed.policy.adopt_the_used();
    parsed
}

/// The marks for a new copy of `source`, or `None` if that revision gets none.
///
/// A pod can claim any owner and any spec, so this goes by the revision itself. One that is from before the latest
/// rollout was not made with the live config.
pub fn marks_for_a_new_copy(source: &Source, origin: &Origin, workload: &Workload) -> Option<Annotations> {
    let template = &origin.template()?.template;
    let is_its_own = origin.metadata.controller().is_some_and(|owner| owner.uid == workload.metadata.uid);
    let uses_it = uses::find(&template.spec).iter().any(|found| found.source == *source);
    let marks = pin::restart_marks(&template.metadata.annotations);
    (is_its_own && uses_it && marks == pin::restart_marks(&workload.template().metadata.annotations)).then_some(marks)
}

/// What a copy of the source would hold now. `None` if it gets none.
pub fn live_content(source: &Source, live: &ObservedSource, policy: &Policy) -> Option<Snapshot> {
    // To a pod, an optional source that is absent is the same as an empty one.
    let content = live.sighting.keys.clone().unwrap_or_default();
    let is_enough = policy.uses_of(source).all(|by| by.lacks(live.sighting.keys.as_ref()).is_none());
    (is_enough && policy.watches_despite(source, live.marks)).then_some(content)
}

/// A copy that the workload has of the same source. Its note has not been checked.
pub struct EarlierCopy {
    pub copy: Source,
    pub note: CopyNote,
    pub created: Time,
}

/// One source of a revision that has no copy of it yet.
pub struct NewCopy<'a> {
    pub source: &'a Source,
    pub live: &'a ObservedSource,
    pub marks: &'a Annotations,
    pub policy: &'a Policy,
    pub sealer: Sealer<'a>,
}

impl NewCopy<'_> {
    /// The copy whose content it may get in place of the live one.
    pub fn fallback<'e>(&self, earlier: &'e [EarlierCopy]) -> Option<&'e Source> {
        let refusing = earlier.iter().find(|it| self.is_refused_by(&it.note));
        let last_rollout = self.marks.get(LAST_CHANGE);
        let previous = earlier.iter().max_by_key(|it| (it.note.marks.get(LAST_CHANGE) == last_rollout, it.created));
        Some(&refusing.or(previous.filter(|_| errors(self.live).next().is_some()))?.copy)
    }

    /// Whether it gets the content of that copy. The pods must be able to start on it.
    pub fn takes(&self, copy: &Source, held: &ObservedSource) -> bool {
        let Some((note, content)) = sealed(copy, held, self.sealer) else { return false };
        let has_a_new_error = errors(self.live).any(|error| errors(held).all(|known| known != error));
        let is_enough = self.policy.uses_of(self.source).all(|by| by.lacks(Some(content)).is_none());
        let forced = self.marks.get(FORCED).filter(|time| note.marks.get(FORCED) != Some(time));
        is_enough && (self.is_refused_by(note) || (has_a_new_error && forced.is_none()))
    }

    /// A rollout by reroll and `kubectl rollout restart` both change the marks, and so get the live config.
    fn is_refused_by(&self, note: &CopyNote) -> bool {
        let live = || self.sealer.id(self.source, &self.live.sighting.keys.clone().unwrap_or_default());
        note.marks == *self.marks && note.refuses.as_ref().is_some_and(|refused| *refused == live())
    }

    /// `earlier` is the note of the copy that the content comes from, if it is not the live one.
    pub fn note(&self, content: &Snapshot, earlier: Option<&CopyNote>) -> CopyNote {
        let refuses = earlier.filter(|note| self.is_refused_by(note)).and_then(|note| note.refuses.clone());
        CopyNote { id: self.sealer.id(self.source, content), marks: self.marks.clone(), refuses, ..CopyNote::default() }
    }
}

fn errors(source: &ObservedSource) -> impl Iterator<Item = String> {
    source.syntax.findings.iter().filter(|finding| finding.severity == Severity::Error).map(Finding::identity)
}

/// The note and the content of a copy that is as the controller wrote it.
pub fn sealed<'a>(copy: &Source, held: &'a ObservedSource, sealer: Sealer<'_>) -> Option<(&'a CopyNote, &'a Snapshot)> {
    let (note, content) = (held.note.as_deref()?, held.sighting.keys.as_ref()?);
    sealer.has_sealed(copy, note, content).then_some((note, content))
}

/// The JSON patch that points the pod at these copies. Each comes with its id.
pub fn patch(mut pod: Pod, has_annotations: bool, copies: &BTreeMap<Source, String>) -> Vec<Value> {
    let mut operations = Vec::new();
    pod.spec.visit_sources(&mut |kind, name, pointer| {
        let is_its_copy = |copy: &&Source| copy.kind == kind && pin::original_name(&copy.name) == Some(name);
        let replace = |copy: &Source| json!({"op": "replace", "path": format!("/spec/{pointer}"), "value": copy.name});
        operations.extend(copies.keys().find(is_its_copy).map(replace));
    });
    let ids = json!(copies).to_string();
    operations.push(if has_annotations {
        json!({"op": "add", "path": format!("/metadata/annotations/{}", PINS.replace('/', "~1")), "value": ids})
    } else {
        json!({"op": "add", "path": "/metadata/annotations", "value": {PINS: ids}})
    });
    operations
}
