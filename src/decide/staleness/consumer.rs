//! Consumers: who got a source, in which way, and in which of its states.

use std::collections::BTreeSet;

use crate::{
    decide::baseline::{
        Baseline,
        starts::{ReadTime, Start},
        timeline::{Timeline, TimelineGap},
    },
    model::{
        pod::{Container, Pod, SIDECAR},
        snapshot::Snapshot,
        source::Source,
    },
    policy::{
        Policy,
        action::Action,
        containers::{Actions, Reach},
        keys::Keys,
        peers::Marks,
        uses::{Frozen, Use},
        watched::Watched,
    },
};

/// What is known of one pod.
#[derive(Clone, Copy)]
pub struct PodView<'a> {
    pub pod: &'a Pod,
    pub policy: &'a Policy,
    pub actions: Actions<'a>,
    pub baseline: &'a Baseline,
    /// The volumes whose files the sidecar can read now.
    pub readable_volumes: &'a BTreeSet<String>,
}

/// What is known of one source, and which of its keys matter.
#[derive(Clone, Copy)]
pub struct SourceView<'a> {
    pub source: &'a Source,
    pub timeline: &'a Timeline,
    pub marks: Marks,
    pub watched: &'a Watched,
    /// Keys that the program went on reading after its start, and when it last did.
    pub last_picked_up: Option<(&'a Keys, ReadTime)>,
}

/// The states that a container may have got. `None` is a source or folder that did not exist.
pub type States<'a> = Vec<Option<&'a Snapshot>>;

/// One running container that got one source in one way.
pub struct Consumer<'a> {
    pub container: &'a str,
    /// `None` if the pod spec does not show it: the program reads the API, or a path.
    pub by: Option<&'a Use>,
    /// For a consumer without `by`: whether it stands for the keys that the spec gives to other containers, or for the rest.
    pub takes_others_keys: bool,
    /// Its `states` are known exactly, even if the sidecar was not looking around that time.
    pub is_exact: bool,
    /// Set if no reload can deliver its keys.
    pub frozen: Option<Frozen>,
    pub read: ReadTime,
    /// What the source held at that time.
    pub states: States<'a>,
    /// Set if it got the source through a volume that the sidecar can read.
    pub files: Option<VolumeFiles<'a>>,
}

/// What a consumer's volume held. That is better evidence than the source, since files follow their source late.
pub struct VolumeFiles<'a> {
    pub now: Option<&'a Snapshot>,
    /// When the container read them. `None` if they have been written since then while the sidecar was not looking.
    pub when_read: Option<States<'a>>,
    /// False if they were written, unseen, as late as the time at which the container read them.
    pub is_sure: bool,
}

impl<'a> PodView<'a> {
    pub(super) fn consumers(self, source: SourceView<'a>) -> Vec<Consumer<'a>> {
        let mut consumers = Vec::new();
        for (container, start) in self.baseline.starts.iter() {
            if *self.actions.of(container) == Action::Nothing {
                continue;
            }
            // Such a container is compared twice: as if each reload had reached it, and as if none had.
            let unconfirmed = self.actions.is_unconfirmed(container).then_some(Frozen::Unconfirmed);
            for by in self.policy.uses_of(source.source).filter(|by| by.container == container) {
                consumers.push(self.declared_consumer(source, by, start, by.frozen()));
                if unconfirmed.is_some() && by.frozen().is_none() {
                    consumers.push(self.declared_consumer(source, by, start, unconfirmed));
                }
            }
            if self.may_read_it_itself(container, source.source) {
                consumers.push(self.undeclared_consumer(source, container, start, None));
                if unconfirmed.is_some() && source.source.is_path() {
                    consumers.push(self.undeclared_consumer(source, container, start, unconfirmed));
                }
                if self.policy.uses_of(source.source).any(|by| by.container != container) {
                    consumers.push(self.consumer_of_others_keys(source, container, start));
                }
            }
        }
        consumers
    }

    /// Whether the container's program is taken to read the source in a way that the pod spec does not show.
    fn may_read_it_itself(self, container: &str, source: &Source) -> bool {
        let mounts = || self.policy.path_mounts.iter().filter(|mount| mount.path == *source);
        match mounts().find(|mount| mount.container == container) {
            Some(mount) => mount.read_only || self.is_a_reader(container),
            // A container without the volume counts only if no reader has it, as when the path is an init container's input.
            None => self.is_a_reader(container) && !mounts().any(|mount| self.is_a_reader(&mount.container)),
        }
    }

    /// Whether the container is one of those on whose behalf sources are named.
    fn is_a_reader(self, container: &str) -> bool {
        if self.actions.own.contains_key(container) {
            return !self.pod.spec.runs_once(container);
        }
        // Whoever sets a reload for a source means that it is the reloaded program which reads it.
        match (self.actions.default.reload(), self.actions.reach) {
            (Some(_), Reach::Only(reached)) => reached.contains(container),
            _ => self.policy.main_containers.contains(container),
        }
    }

    fn declared_consumer(
        self,
        source: SourceView<'a>,
        by: &'a Use,
        start: Start,
        frozen: Option<Frozen>,
    ) -> Consumer<'a> {
        let volume = by.mounted().filter(|mounted| self.readable_volumes.contains(&mounted.volume));
        let volume = volume.and_then(|mounted| self.baseline.volumes.get(&mounted.volume));
        let frozen = frozen.or(volume.is_none().then_some(Frozen::Unseen));
        let reads = Reads::of(self.baseline, &by.container, start, frozen);

        let is_bound_once = by.mounted().is_some_and(|mounted| mounted.sub_path);
        let read_the_files = reads.last_or(if is_bound_once { start.by_the_kubelet() } else { start.by_the_program() });
        let was_held = |gap: &TimelineGap| self.was_held_through(gap, &by.container, read_the_files);
        let files = volume.map(|volume| VolumeFiles::of(volume, read_the_files, reads, was_held));

        let files_are_unknown = by.mounted().is_some() && files.as_ref().is_none_or(|files| !files.is_sure);
        let read = reads.last_or(if files_are_unknown { start.by_unseen_files() } else { start.by_the_kubelet() });
        let mut states = source.timeline.fitting(read, |state| by.lacks(state).is_none());
        states.extend(reads.half_loaded(source.timeline));
        Consumer {
            container: &by.container,
            by: Some(by),
            takes_others_keys: false,
            is_exact: false,
            frozen,
            read,
            states,
            files,
        }
    }

    fn undeclared_consumer(
        self,
        source: SourceView<'a>,
        container: &'a str,
        start: Start,
        frozen: Option<Frozen>,
    ) -> Consumer<'a> {
        let reads = Reads::of(self.baseline, container, start, frozen);
        let is_path = source.source.is_path();
        let read = reads.last_or(if is_path { start.second().into() } else { start.by_the_program() });
        let mut states = source.timeline.fitting(read, |_| true);
        // The container cannot have started before the source first had what its spec requires.
        let required = || self.policy.uses_of(source.source).filter(|by| by.container == container);
        let is_lacking = |state: Option<&Snapshot>| required().any(|by| by.lacks(state).is_some());
        if reads.last_reload.is_none() && source.timeline.began(is_lacking) {
            states.drain(..states.iter().position(|state| !is_lacking(*state)).unwrap_or(0));
        }
        if is_path && (frozen.is_some() || self.actions.of(container).rolls()) {
            // An init container often writes the file in the same second as the start. Take the newest state, or every
            // new pod would look stale.
            states = Vec::from_iter(states.pop());
        }
        states.extend(reads.half_loaded(source.timeline));
        Consumer { container, by: None, takes_others_keys: false, is_exact: false, frozen, read, states, files: None }
    }

    /// The same container, for named keys that the spec gives to others.
    ///
    /// Whether it counts for those depends on the settings. So it is compared only from the last time at which the pod
    /// was up to date, or a change of settings, or an upgrade, would make it stale for changes long delivered.
    fn consumer_of_others_keys(self, source: SourceView<'a>, container: &'a str, start: Start) -> Consumer<'a> {
        let consumer = Consumer { takes_others_keys: true, ..self.undeclared_consumer(source, container, start, None) };
        match self.baseline.last_up_to_date().filter(|since| since.span.from >= consumer.read.span.to) {
            Some(read) => {
                Consumer { is_exact: true, read, states: source.timeline.fitting(read, |_| true), ..consumer }
            }
            None => consumer,
        }
    }

    /// Whether the sidecar's hook kept the container from reading anything before the end of the gap.
    ///
    /// A start after the gap does not show that. A slow runtime starts a container long after its `env` was resolved.
    pub(super) fn was_held_through(self, gap: &TimelineGap, container: &str, read: ReadTime) -> bool {
        let spec = &self.pod.spec;
        let is_native = spec.init_containers.iter().any(|init| init.name == SIDECAR);
        let has_a_hook = is_native || spec.sidecar().is_some_and(Container::has_start_hook);
        let mut from_the_sidecar_on = spec.all_containers().skip_while(|other| other.name != SIDECAR);
        let waits_for_the_hook = has_a_hook && from_the_sidecar_on.any(|other| other.name == container);
        let hook_outlasted_the_gap = self.baseline.hook_ended.is_some_and(|ended| gap.span.to <= ended);
        waits_for_the_hook && gap.is_first() && hook_outlasted_the_gap && gap.span.to <= read.span.to
    }

    /// Whether the consumer gets this key. It also takes a glob, to ask about keys that may once have existed.
    pub(super) fn takes(self, consumer: &Consumer<'_>, source: SourceView<'_>, key: &str) -> bool {
        if let Some(by) = consumer.by {
            return by.covers(key);
        }
        let mut uses = self.policy.uses_of(source.source).filter(|by| by.covers(key)).peekable();
        let is_in_the_spec = uses.peek().is_some();
        if !consumer.takes_others_keys {
            return !is_in_the_spec;
        }
        // That another container has the key by its spec does not show that this one has no use for it. The name is
        // explained only by this container's own spec, or by a mount for which someone has set up a reload, or by a report.
        let is_reloaded = |by: &Use| by.frozen().is_none() && self.actions.of(&by.container).reload().is_some();
        let is_reported = |by: &Use| self.actions.own.get(&by.container) == Some(&Action::Report);
        let is_explained = uses.any(|by| by.container == consumer.container || is_reloaded(by) || is_reported(by));
        is_in_the_spec && source.watched.is_named(key, source.marks) && !is_explained
    }
}

/// The reloads that have moved one consumer's baseline since its start.
#[derive(Clone, Copy)]
struct Reads {
    last_reload: Option<ReadTime>,
    failed_reloads: Option<ReadTime>,
}

impl Reads {
    fn of(baseline: &Baseline, container: &str, start: Start, frozen: Option<Frozen>) -> Self {
        if frozen.is_some() {
            return Self { last_reload: None, failed_reloads: None };
        }
        let reloads = baseline.reloads_since(container, start);
        Self { last_reload: reloads.succeeded.map(ReadTime::from), failed_reloads: reloads.failed.map(ReadTime::from) }
    }

    fn last_or(self, at_the_start: ReadTime) -> ReadTime {
        self.last_reload.unwrap_or(at_the_start)
    }

    /// The states of which the program may have loaded a part.
    fn half_loaded(self, timeline: &Timeline) -> States<'_> {
        self.failed_reloads.map(|read| timeline.fitting(read, |_| true)).unwrap_or_default()
    }
}

impl<'a> VolumeFiles<'a> {
    /// `was_held` tells the gaps in which the container cannot have read anything.
    fn of(volume: &'a Timeline, read: ReadTime, reads: Reads, was_held: impl Fn(&TimelineGap) -> bool) -> Self {
        let was_written_unseen_from = |time| {
            let mut gaps = volume.gaps_in(read.span).filter(|gap| !was_held(gap));
            gaps.any(|gap| gap.forgotten || gap.edited.is_none_or(|written| written >= time))
        };
        let when_read = (!was_written_unseen_from(read.span.to)).then(|| {
            let mut states = volume.fitting(read, |_| true);
            states.extend(reads.half_loaded(volume));
            states
        });
        Self { now: volume.latest(), when_read, is_sure: !was_written_unseen_from(read.span.from) }
    }
}
