//! Which relevant keys differ from those that a container started with.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    Baseline, CREATION, start_span,
    timeline::{Gap, Span, Timeline},
};
use crate::{
    model::{
        clock::Time,
        objects::pod::{Pod, SIDECAR},
        snapshot::{Entry, Snapshot},
        source::Source,
    },
    policy::{Policy, action::Action, peers::Marks, uses::Use, watched::Watched},
};

/// A first reading later than this after a container's start is not just a sidecar that started second.
const SHORT_GAP: Duration = Duration::from_secs(15);
/// How far a volume's files can be behind their source.
const VOLUME_LAG: Duration = Duration::from_mins(2);

/// Why no reload in place can deliver a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frozen {
    Env,
    SubPath,
    InitContainer,
    /// The sidecar cannot see the file, so it cannot tell when a reload would find the new content.
    Unseen,
}

/// The keys that changed, by source. No keys means that the pod is unsure what it started with.
pub type Changes = BTreeMap<Source, BTreeSet<String>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Difference {
    pub changes: Changes,
    /// Set if some change needs a restart.
    pub frozen: Option<Frozen>,
    /// The changes that a reload in place can deliver.
    pub reloadable: Changes,
    /// Some relevant file is not yet what its source holds.
    pub files_lag: bool,
    /// The kubelet gave the pod files that were already outdated, and still serves them.
    pub undelivered: Option<Source>,
}

pub struct Comparison<'a> {
    pub baseline: &'a Baseline,
    pub policy: &'a Policy,
    pub pod: &'a Pod,
    /// The volumes whose files the sidecar can read now.
    pub readable: &'a BTreeSet<String>,
}

/// One way in which one started container got one source.
struct Consumer<'a> {
    container: &'a str,
    /// `None` if the pod spec does not show it: the program reads the API, or a path.
    by: Option<&'a Use>,
    span: Span,
    frozen: Option<Frozen>,
    /// What it may have got, if it read the source at all.
    states: Vec<Option<&'a Snapshot>>,
    files: Option<Files<'a>>,
}

struct Files<'a> {
    now: Option<&'a Snapshot>,
    /// `None` if the sidecar missed what they were at the start.
    at_start: Option<Vec<Option<&'a Snapshot>>>,
    /// False if they were written, unseen, as late as the second of the start.
    sure: bool,
}

impl Difference {
    pub fn add(&mut self, source: &Source, key: Option<&str>, frozen: Option<Frozen>) {
        self.changes.entry(source.clone()).or_default().extend(key.map(str::to_owned));
        self.frozen = self.frozen.or(frozen);
        if frozen.is_none() {
            self.reloadable.entry(source.clone()).or_default().extend(key.map(str::to_owned));
        }
    }
}

impl<'a> Comparison<'a> {
    /// Adds to `difference` what has changed in one source.
    pub fn source(&self, source: &'a Source, watched: &Watched, marks: Marks, difference: &mut Difference) {
        let Some(timeline) = self.baseline.sources.get(source) else { return };
        let consumers = self.consumers(source, timeline);
        let mut keys: BTreeSet<&str> = timeline.keys().collect();
        keys.extend(consumers.iter().flat_map(Consumer::keys_in_files));
        for key in keys.into_iter().filter(|key| watched.is_relevant(key, marks)) {
            let live = timeline.latest().and_then(|keys| keys.get(key));
            let as_yaml = watched.yaml.matches(key);
            let differs = |state: Option<&Snapshot>, name: &str| {
                !Entry::same(state.and_then(|keys| keys.get(name)), live, as_yaml)
            };
            let in_spec = self.policy.uses_of(source).any(|by| by.covers(key));
            for consumer in consumers.iter().filter(|consumer| consumer.by.map_or(!in_spec, |by| by.covers(key))) {
                let by_source = consumer.states.iter().any(|state| differs(*state, key));
                let file = consumer.by.and_then(|by| by.file(key).filter(|file| !self.is_contested(by, key, file)));
                let Some((files, file)) = consumer.files.as_ref().zip(file) else {
                    if by_source {
                        difference.add(source, Some(key), consumer.frozen.or(consumer.by.map(|_| Frozen::Unseen)));
                    }
                    continue;
                };
                let lags = differs(files.now, file);
                difference.files_lag |= lags && consumer.frozen.is_none();
                if files.at_start.as_ref().map_or(by_source, |states| states.iter().any(|state| differs(*state, file)))
                {
                    difference.add(source, Some(key), consumer.frozen);
                    if lags && !by_source {
                        difference.undelivered = Some(source.clone());
                    }
                }
            }
        }
        for consumer in &consumers {
            if self.takes_relevant_keys(consumer, source, watched, marks) && self.is_unsure(consumer, source, timeline)
            {
                difference.add(source, None, consumer.frozen);
            }
        }
    }

    fn consumers(&self, source: &'a Source, timeline: &'a Timeline) -> Vec<Consumer<'a>> {
        let mut consumers = Vec::new();
        for (container, started) in self.pod.starts() {
            let in_spec = self.policy.uses_of(source).filter(|by| by.container == container).map(Some);
            let is_main = self.pod.spec.containers.iter().any(|main| main.name == container);
            consumers.extend(
                in_spec
                    .chain(is_main.then_some(None))
                    .map(|by| self.consumer(source, timeline, container, started, by)),
            );
        }
        consumers
    }

    fn consumer(
        &self,
        source: &Source,
        timeline: &'a Timeline,
        container: &'a str,
        started: Time,
        by: Option<&'a Use>,
    ) -> Consumer<'a> {
        let mounted = by.and_then(Use::mounted);
        let volume = mounted.filter(|mounted| self.readable.contains(&mounted.volume));
        let volume = volume.and_then(|mounted| self.baseline.volumes.get(&mounted.volume));
        let frozen = by.and_then(|by| match mounted {
            _ if by.runs_once => Some(Frozen::InitContainer),
            None => Some(Frozen::Env),
            Some(mounted) if mounted.sub_path => Some(Frozen::SubPath),
            Some(_) => volume.is_none().then_some(Frozen::Unseen),
        });
        let reloaded = self.baseline.reloaded.filter(|reload| frozen.is_none() && started <= reload.from);
        let half_reloaded = self.baseline.half_reloaded.filter(|reloads| frozen.is_none() && started <= reloads.to);
        let or_half_reloaded = |mut states: Vec<Option<&'a Snapshot>>, of: &'a Timeline| {
            states.extend(half_reloaded.into_iter().flat_map(|span| of.fitting(span, |_| true)));
            states
        };
        let span = |earlier_by| reloaded.unwrap_or(start_span(started, earlier_by));
        let file_span = span(if frozen == Some(Frozen::SubPath) { CREATION } else { Duration::ZERO });
        let files = volume.map(|volume| {
            let written_from =
                |time| volume.gaps_in(file_span).any(|gap| gap.edited.is_none_or(|written| written >= time));
            let at_start =
                (!written_from(file_span.to)).then(|| or_half_reloaded(volume.fitting(file_span, |_| true), volume));
            Files { now: volume.latest(), at_start, sure: !written_from(file_span.from) }
        });
        let span = span(match by {
            None => Duration::ZERO,
            Some(_) if mounted.is_some() && files.as_ref().is_none_or(|files| !files.sure) => VOLUME_LAG,
            Some(_) => CREATION,
        });
        let mut states = timeline.fitting(span, |state| by.is_none_or(|by| by.lacks(state).is_none()));
        if source.is_path() && self.policy.settings.action == Action::Rollout {
            // An init container writes files in the very second of the start. Counting both states would roll every pod.
            states.drain(..states.len().saturating_sub(1));
        }
        Consumer { container, by, span, frozen, states: or_half_reloaded(states, timeline), files }
    }

    /// In a projection, a later source's file hides an earlier one's of the same name.
    fn is_contested(&self, by: &Use, key: &str, file: &str) -> bool {
        let Some(mounted) = by.mounted().filter(|mounted| mounted.shared) else { return false };
        // The keys of a source that is not watched are unknown. Only content that this source never had gives them away.
        let is_foreign = || {
            let content = self.baseline.volumes.get(&mounted.volume).and_then(|volume| volume.latest()?.get(file));
            content
                .zip(self.baseline.sources.get(&by.source))
                .is_some_and(|(content, own)| !own.ever_held(key, content))
        };
        let others = self.policy.uses.iter().filter(|other| other.source != by.source);
        let mut others = others.filter(|other| other.mounted().is_some_and(|theirs| theirs.volume == mounted.volume));
        others.any(|other| match (&other.keys, self.baseline.sources.get(&other.source)) {
            (Some(files), _) => files.values().any(|theirs| theirs == file),
            (None, Some(theirs)) => theirs.latest().is_some_and(|keys| keys.get(file).is_some()),
            (None, None) => is_foreign(),
        })
    }

    /// Also counts keys that the source lacks now, since one may have been removed unseen.
    fn takes_relevant_keys(&self, consumer: &Consumer<'_>, source: &Source, watched: &Watched, marks: Marks) -> bool {
        let mut patterns = watched.patterns(marks);
        match consumer.by.map(|by| &by.keys) {
            Some(Some(keys)) => keys.keys().any(|key| watched.is_relevant(key, marks)),
            Some(None) => patterns.next().is_some(),
            None => patterns.any(|pattern| !self.policy.uses_of(source).any(|by| by.covers(&pattern))),
        }
    }

    /// The rule for a container that started while the sidecar was not looking.
    fn is_unsure(&self, consumer: &Consumer<'_>, source: &Source, timeline: &Timeline) -> bool {
        if consumer.files.as_ref().is_some_and(|files| files.sure) {
            return false;
        }
        timeline.gaps_in(consumer.span).any(|gap| {
            if source.is_path() {
                return gap.edited.is_some_and(|written| written >= consumer.span.to);
            }
            let edited = self.was_edited(consumer, gap);
            if !gap.is_first() {
                return edited;
            }
            let inherited = self.baseline.inherited.filter(|inherited| gap.span.to <= inherited.compared);
            let matches = inherited.and_then(|inherited| inherited.matches);
            match gap.span.to.since(consumer.span.to) {
                Duration::ZERO if self.is_held_by_sidecar(consumer.container) => false,
                late if late <= SHORT_GAP => edited && matches != Some(true),
                _ => edited || matches == Some(false),
            }
        })
    }

    fn was_edited(&self, consumer: &Consumer<'_>, gap: &Gap) -> bool {
        gap.edited.is_some_and(|edited| {
            let waited_for_it = gap.created && edited < consumer.span.to && consumer.by.is_some_and(|by| !by.optional);
            edited > self.pod.created() && edited + Duration::from_secs(1) > consumer.span.from && !waited_for_it
        })
    }

    /// Whether the container starts only after the sidecar's hook has returned.
    fn is_held_by_sidecar(&self, container: &str) -> bool {
        let spec = &self.pod.spec;
        let mut from_sidecar_on = spec.all_containers().skip_while(|other| other.name != SIDECAR);
        spec.init_containers.iter().any(|init| init.name == SIDECAR)
            && from_sidecar_on.any(|other| other.name == container)
    }
}

impl<'a> Consumer<'a> {
    /// Keys that the source may have lost before the sidecar first read it.
    fn keys_in_files(&self) -> Vec<&'a str> {
        let (Some(by), Some(files)) = (self.by, &self.files) else { return Vec::new() };
        match &by.keys {
            Some(keys) => keys.keys().map(String::as_str).collect(),
            None if by.mounted().is_some_and(|mounted| mounted.shared) => Vec::new(),
            None => files.at_start.iter().flatten().flatten().flat_map(|state| state.keys()).collect(),
        }
    }
}
