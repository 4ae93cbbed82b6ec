//! The pins of one workload: what each pod got through its copies, and whether the live config has been taken back.
//!
//! The copies are the evidence. The [`PinRecord`] has only what no object shows: how the template came to be as it is.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    cached_pod::CachedPod,
    pod_sets::PodSet,
    source_cache::{Lookup, SourceCache, resolve, salt_for},
    workload::WorkloadView,
};
use crate::{
    decide::{
        admission::{self, sealed},
        baseline::Pinned,
        hold::Hold,
        input::{ObservedSource, WantedObject},
        rollback::PinFacts,
    },
    model::{
        clock::Time,
        digest::{Digest, Hasher},
        meta::Annotations,
        pin::{self, CopyNote, Sealer},
        snapshot::{Entry, Snapshot},
        source::Source,
    },
    policy::{Parsed, Policy, pinning::Pinning},
    workload::Workload,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PinRecord {
    /// From then on, the workload's new pods should have passed the webhook.
    pub since: Time,
    template: Digest,
    unstamped: Digest,
    /// The time of the rollout by reroll that the template comes from.
    rolled: Option<Time>,
    /// The revision label of the template's pods, once there has been one.
    pub revision: Option<Box<str>>,
    /// A keyed digest of the live config that the template came with.
    config: Digest,
    /// The live config is another one now.
    is_edited: bool,
    /// reroll has sent the patch that takes the template back.
    pub is_rolling_back: bool,
    /// Set while the live config is one that has been taken back.
    pub taken_back: Option<Hold>,
    /// Some copy has been seen to keep that config from the pods.
    pub is_kept_out: bool,
}

impl PinRecord {
    /// `config` is the digest of the live config. Unless `was_watching`, it may have been edited along with the template.
    fn follow(&mut self, workload: &Workload, config: Digest, was_watching: bool) {
        let (template, rolled) = (&workload.spec.template, workload.last_change().map(|change| change.time));
        if template.digest == self.template {
            self.is_edited = config != self.config;
        } else {
            // Another template may use other keys, so its digest of the same config can differ.
            let is_comparable = template.unstamped == self.unstamped || !was_watching;
            let is_edited = if is_comparable { config != self.config } else { self.is_edited };
            let is_an_undo = workload.is_undone || rolled < self.rolled;
            let undone = is_an_undo.then_some(if self.is_rolling_back { Hold::RolledBack } else { Hold::TakenBack });
            let taken_back = self.taken_back.or(undone).filter(|_| !is_edited);
            let (since, is_kept_out) = (self.since, self.is_kept_out);
            let (template, unstamped) = (template.digest, template.unstamped);
            *self = Self { since, template, unstamped, rolled, config, taken_back, is_kept_out, ..Self::default() };
        }
        self.taken_back.take_if(|_| self.is_edited);
        self.is_kept_out &= self.taken_back.is_some();
    }

    /// The template's pods have the live config. Returns whether that had been kept from them.
    pub fn note_delivery(&mut self, config: Digest) -> bool {
        (self.config, self.is_edited, self.taken_back) = (config, false, None);
        std::mem::take(&mut self.is_kept_out)
    }
}

/// What the pins of one workload go by, apart from the sources.
pub struct PinPolicy<'a> {
    pub view: &'a WorkloadView<'a>,
    pub workload: &'a Workload,
    /// For the current template.
    pub policy: Policy,
    /// The settings have no error, so `policy` is the one in force.
    pub is_valid: bool,
    pub sources: BTreeSet<Source>,
}

impl<'a> PinPolicy<'a> {
    /// `None` if nothing is pinned, and no pod has a copy.
    pub fn of(view: &'a WorkloadView<'a>) -> Option<Self> {
        let (workload, form) = (view.workload.as_ref()?, view.settings.scope.form_in(&view.key.namespace));
        let has_pinned_pods = view.pods.iter().any(|pod| !pod.shape.pins.is_empty());
        if form.pinning() == Pinning::Off && !has_pinned_pods {
            return None;
        }
        let Parsed { policy, errors, .. } =
            admission::policy_for(&workload.template().spec, workload, &view.defaults, form, view.settings.profiles);
        let sources: BTreeSet<_> = policy.pinned_sources(workload.into()).into_iter().cloned().collect();
        (has_pinned_pods || !sources.is_empty()).then_some(Self {
            view,
            workload,
            policy,
            is_valid: errors.is_empty(),
            sources,
        })
    }

    /// The sources and the copies that must be read.
    pub fn wanted(&self, record: Option<&PinRecord>) -> Vec<(Source, WantedObject)> {
        let mut revisions: BTreeSet<&str> = self.pods().map(|pod| &*pod.shape.revision).collect();
        revisions.extend(record.and_then(|record| record.revision.as_deref()));
        let base = self.base();
        revisions.extend(base.as_deref());
        let mut all: BTreeSet<Source> = self.policy.sources.keys().cloned().collect();
        all.extend(revisions.iter().flat_map(|revision| self.sources.iter().map(|it| self.copy_of(it, revision))));
        for copy in self.pods().flat_map(|pod| pod.shape.pins.keys()) {
            all.extend(pin::original_of(copy).into_iter().chain([copy.clone()]));
        }
        all.into_iter().map(|source| (source.clone(), self.way_to_read(&source))).collect()
    }

    fn way_to_read(&self, source: &Source) -> WantedObject {
        match pin::original_of(source) {
            Some(original) => WantedObject { yaml: self.way_to_read(&original).yaml, ..WantedObject::default() },
            None => WantedObject::of(source, &self.policy),
        }
    }

    pub fn pods(&self) -> impl Iterator<Item = &'a CachedPod> + use<'a> {
        self.view.pods.iter().filter(|pod| !pod.is_terminating)
    }

    pub fn copy_of(&self, source: &Source, revision: &str) -> Source {
        pin::copy_of(source, &self.view.key.uid, revision)
    }

    /// The last revision that worked, while some pod may be failing on the rollout that came after it.
    fn base(&self) -> Option<String> {
        let base = self.workload.last_change()?.base?;
        let may_fail = self.pods().any(|pod| pod.health.has_crashed || !pod.health.was_ready);
        (may_fail && base.template == self.workload.spec.template.unstamped).then_some(base.revision)
    }
}

/// How a copy stands with the pods that were given it.
pub enum CopyState<'a> {
    Intact(&'a CopyNote, &'a Snapshot),
    /// It is from before the controller's key was deleted. The webhook gives it to no new pod.
    Unchecked(&'a CopyNote, &'a Snapshot),
    /// It is gone or altered, and the source holds what it held.
    Restorable,
    Lost,
}

/// The same, once all has been read.
#[derive(Clone, Copy)]
pub struct Pins<'a> {
    pub of: &'a PinPolicy<'a>,
    pub cache: &'a SourceCache,
}

impl<'a> Pins<'a> {
    /// A source or a copy. `None` if it cannot be read.
    pub fn read(self, source: &Source) -> Option<&'a ObservedSource> {
        match self.cache.look_up(self.of.view.key, source, &self.of.way_to_read(source)) {
            Lookup::Live(live, _) => Some(live),
            Lookup::Unread | Lookup::Refused(_) => None,
        }
    }

    pub fn sealer(self) -> Sealer<'a> {
        Sealer { key: &self.of.view.settings.salt, namespace: &self.of.view.key.namespace }
    }

    /// A keyed digest of the watched keys. `None` while there is no live config that a pod could start with.
    pub fn config(self) -> Option<Digest> {
        let (policy, mut hasher) = (&self.of.policy, Hasher::default());
        for (source, watched) in &policy.sources {
            let Some(live) = self.read(source) else { continue };
            match &live.sighting.keys {
                Some(keys) => {
                    hasher.add(source.to_string()).add(keys.digest(|key| watched.is_relevant(key, live.marks)))
                }
                None if policy.uses_of(source).any(|by| !by.optional) => return None,
                None => continue,
            };
        }
        self.of.is_valid.then(|| hasher.finish().keyed(&self.of.view.settings.salt))
    }

    pub fn follow_the_template(self, record: &mut Option<Box<PinRecord>>, was_watching: bool, now: Time) {
        if self.of.sources.is_empty() && self.of.is_valid {
            *record = None;
        } else if let Some(config) = self.config() {
            let is_known = record.is_some();
            let record = record.get_or_insert_with(|| Box::new(PinRecord { since: now, ..PinRecord::default() }));
            record.follow(self.of.workload, config, was_watching && is_known);
        }
    }

    /// `None` if the copy or its source cannot be read.
    pub fn state_of(self, copy: &Source, pod: &CachedPod) -> Option<CopyState<'a>> {
        let (source, sealer) = (pin::original_of(copy)?, self.sealer());
        let (held, id) = (self.read(copy)?, pod.shape.pins.get(copy)?.as_ref());
        let live = self.read(&source)?.sighting.keys.clone().unwrap_or_default();
        let has_the_id = |note: &CopyNote| id.is_none_or(|id| *id == note.id);
        let may_have_read_the_edit = || {
            let mut reads =
                self.of.pods().filter(|it| it.shape.pins.contains_key(copy)).flat_map(|it| &it.exposure.reads);
            reads.any(|read| Some(read.span.to) > held.sighting.edited)
        };
        Some(match (held.note.as_deref(), &held.sighting.keys) {
            (_, None) if self.is_its_own(copy, pod) && id == Some(&sealer.id(&source, &live)) => CopyState::Restorable,
            (Some(note), Some(keys)) if has_the_id(note) => match () {
                () if sealer.has_sealed(copy, note, keys) => CopyState::Intact(note, keys),
                () if !sealer.can_check(note) => CopyState::Unchecked(note, keys),
                () if sealer.has_sealed(copy, note, &live) && !may_have_read_the_edit() => CopyState::Restorable,
                () => CopyState::Lost,
            },
            _ => CopyState::Lost,
        })
    }

    /// Whether the webhook would give that pod this copy now. A pod's spec can name any.
    pub fn is_its_own(self, copy: &Source, pod: &CachedPod) -> bool {
        self.of.sources.iter().any(|source| self.of.copy_of(source, &pod.shape.revision) == *copy)
    }

    /// Whether a copy with this content keeps the live value of some key from the template's pods.
    pub fn holds_back(self, source: &Source, content: &Snapshot) -> bool {
        let (policy, Some(live)) = (&self.of.policy, self.read(source)) else { return false };
        let keys = live.sighting.keys.clone().unwrap_or_default();
        let as_yaml = self.of.way_to_read(source).yaml;
        content.keys().chain(keys.keys()).any(|key| {
            let is_frozen = policy.freezes(source, key, live.marks) && policy.uses_of(source).any(|by| by.covers(key));
            is_frozen && !Entry::same(content.get(key), keys.get(key), as_yaml.matches(key))
        })
    }

    pub fn tell(self, pod_sets: &mut [PodSet], record: Option<&PinRecord>) {
        let facts = PinFacts {
            sources: self.of.sources.clone(),
            taken_back: record.and_then(|record| record.taken_back),
            way_back: record.and_then(|record| self.way_back(record)),
        };
        for pod_set in pod_sets {
            let pod = self.of.view.inventory.pod(&pod_set.pod);
            pod_set.state.memory.baseline.pinned = pod.map(|pod| self.got(&pod)).unwrap_or_default();
            pod_set.state.sources.pins = facts.clone();
        }
    }

    fn got(self, pod: &CachedPod) -> BTreeMap<Source, Pinned> {
        let through = |copy: &Source| {
            let source = pin::original_of(copy)?;
            let (keys, followed) = match self.state_of(copy, pod)? {
                CopyState::Intact(note, keys) | CopyState::Unchecked(note, keys) => {
                    (Some(keys.clone()), note.followed.clone())
                }
                CopyState::Restorable => {
                    (Some(self.read(&source)?.sighting.keys.clone().unwrap_or_default()), BTreeSet::new())
                }
                CopyState::Lost => (None, BTreeSet::new()),
            };
            let salt = salt_for(&resolve(&source, self.of.view.key), &self.of.view.settings.salt);
            Some((source, Pinned { keys: keys.map(|keys| keys.keyed(&salt)), followed }))
        };
        pod.shape.pins.keys().filter_map(through).collect()
    }

    fn way_back(self, record: &PinRecord) -> Option<Annotations> {
        let (base, change) = (self.of.base()?, self.of.workload.last_change()?);
        self.of.sources.iter().filter(|source| change.may_be_for(source)).find_map(|source| {
            let copy = self.of.copy_of(source, &base);
            let (note, content) = sealed(&copy, self.read(&copy)?, self.sealer())?;
            (record.is_edited || self.holds_back(source, content)).then(|| note.marks.clone())
        })
    }
}
