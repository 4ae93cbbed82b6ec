//! Annotations, pod spec and profile → what is watched, and how to react. No I/O.
//!
//! The sidecar and every command read a workload through [`read`], so they cannot disagree.

pub mod action;
pub mod annotations;
pub mod duration;
pub mod keys;
pub mod peers;
pub mod settings;
#[cfg(test)]
mod tests;
pub mod uses;
pub mod watched;
pub mod window;

use std::collections::{BTreeMap, BTreeSet};

use self::{
    action::Action,
    annotations::{Problem, Reader},
    keys::{Entries, Keys},
    peers::{Condition, Pattern, Peers},
    settings::Settings,
    uses::Use,
    watched::{Rule, Watched},
};
use crate::{
    argocd::profile::{self, Gate, Profile},
    model::{
        objects::{Annotations, pod::PodSpec},
        source::Source,
    },
};

pub const MAX_SOURCES: usize = 128;

/// The parts of a workload that decide its policy. For a bare pod, `workload` and `template` are the same.
pub struct Subject<'a> {
    pub namespace: Option<&'a str>,
    pub labels: &'a BTreeMap<String, String>,
    pub workload: &'a Annotations,
    pub template: &'a Annotations,
    pub spec: &'a PodSpec,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub sources: BTreeMap<Source, Watched>,
    /// Sources whose names match join `sources` through [`Policy::adopt`].
    pub patterns: Vec<Pattern>,
    /// All that the pod spec consumes, watched or not.
    pub uses: Vec<Use>,
    pub settings: Settings,
    /// Set if argocd-cm must be valid before a restart. Its source is always among `sources`.
    pub gate: Option<Gate>,
    ignore: Entries,
    yaml: Entries,
    excluded: BTreeSet<Source>,
}

#[derive(Clone, Debug)]
pub struct Parsed {
    /// With defaults in place of whatever is wrong.
    pub policy: Policy,
    pub errors: Vec<Problem>,
    /// Settings of other reloaders that reroll cannot honour. The rest of the policy stands.
    pub warnings: Vec<Problem>,
}

/// Whether an annotation of this name is a setting for reroll: one of ours, Reloader's or Wave's.
pub fn is_setting(name: &str) -> bool {
    annotations::is_setting(name) || peers::is_setting(name)
}

pub fn read(subject: &Subject<'_>) -> Parsed {
    let mut reader = Reader::new(subject.workload, subject.template);
    let peers = peers::read(subject);
    let watch = reader.get(annotations::WATCH, keys::parse).unwrap_or_default();
    let auto = reader.get(annotations::AUTO, annotations::boolean);
    let profile = reader.get(annotations::PROFILE, |name| profile::find(name, subject.labels));
    let mut policy = Policy {
        uses: uses::find(subject.spec),
        settings: Settings::read(&mut reader, peers.pause_period),
        ignore: reader.get(annotations::IGNORE, keys::parse).unwrap_or_default(),
        yaml: reader.get(annotations::YAML, keys::parse).unwrap_or_default(),
        ..Policy::default()
    };
    match profile {
        Some(profile) => policy.add_profile(profile),
        None if auto == Some(true) => policy.add_consumed(|source| !watch.contains_key(source), &Entries::new()),
        None => {}
    }
    for (source, keys) in watch {
        let consumed = policy.uses_of(&source).next().is_some();
        policy.add(source.clone(), Rule::new(keys), !consumed && !source.is_path());
    }
    policy.add_peers(&peers, auto.is_none() && profile.is_none());
    if policy.sources.len() > MAX_SOURCES {
        let cause = format!(
            "the pod has {} sources, and the limit is {MAX_SOURCES}; leave some out with reroll/ignore",
            policy.sources.len()
        );
        reader.refuse(if auto == Some(true) { annotations::AUTO } else { annotations::WATCH }, cause);
        policy.sources.clear();
        policy.gate = None;
    }
    Parsed { policy, errors: reader.errors, warnings: peers.warnings }
}

impl Policy {
    pub fn uses_of<'a>(&'a self, source: &'a Source) -> impl Iterator<Item = &'a Use> {
        self.uses.iter().filter(move |found| found.source == *source)
    }

    pub fn watches_nothing(&self) -> bool {
        self.sources.is_empty() && self.patterns.is_empty()
    }

    /// Whether a change can lead to a rollout, which takes `patch` on the workload.
    pub fn may_roll(&self) -> bool {
        let needs_restart = |found: &Use| found.runs_once || found.mounted().is_none_or(|mounted| mounted.frozen);
        let is_watched = |source: &Source| self.sources.contains_key(source) || self.matches_a_pattern(source);
        match self.settings.action {
            Action::Rollout => true,
            Action::Report => false,
            Action::Reload(_) => self.uses.iter().any(|found| is_watched(&found.source) && needs_restart(found)),
        }
    }

    /// False if only paths are watched and the action is in place. `run` can then take its settings as flags.
    pub fn needs_api(&self) -> bool {
        let only_paths =
            self.patterns.is_empty() && !self.sources.is_empty() && self.sources.keys().all(Source::is_path);
        !(only_paths && matches!(self.settings.action, Action::Reload(_)))
    }

    /// The volumes that the sidecar should mount, to see the files that the pod really got.
    pub fn volumes(&self) -> BTreeSet<&str> {
        let watched = self
            .uses
            .iter()
            .filter(|found| self.sources.contains_key(&found.source) || self.matches_a_pattern(&found.source));
        watched.filter_map(|found| Some(found.mounted()?.volume.as_str())).collect()
    }

    fn matches_a_pattern(&self, source: &Source) -> bool {
        !self.excluded.contains(source) && self.patterns.iter().any(|pattern| pattern.matches(source))
    }

    /// Adds `source` if its name matches a pattern. False if it matches and there is no room for it.
    pub fn adopt(&mut self, source: &Source) -> bool {
        if self.matches_a_pattern(source) && !self.sources.contains_key(source) {
            if self.sources.len() >= MAX_SOURCES {
                return false;
            }
            self.add(source.clone(), Rule::whole(Condition::UnlessIgnored), false);
        }
        true
    }

    fn add(&mut self, source: Source, rule: Rule, expected: bool) {
        let ignored = self.ignore.get(&source).cloned().unwrap_or_default();
        if ignored.is_all() && self.gate.as_ref().is_none_or(|gate| gate.source != source) {
            return;
        }
        let yaml = self.yaml.get(&source).cloned().unwrap_or_default();
        let watched = self.sources.entry(source).or_insert_with(|| Watched { ignored, yaml, ..Watched::default() });
        watched.rules.push(rule);
        watched.expected |= expected;
    }

    fn add_consumed(&mut self, wanted: impl Fn(&Source) -> bool, except: &Entries) {
        let mut consumed = Entries::new();
        for found in self.uses.iter().filter(|found| wanted(&found.source)) {
            let keys = consumed.entry(found.source.clone()).or_default();
            match &found.keys {
                Some(files) => keys.extend(files.keys()),
                None => keys.extend(["*"]),
            }
        }
        for (source, keys) in consumed {
            let except = except.get(&source).cloned().unwrap_or_default();
            if !except.is_all() && !keys.is_empty() {
                self.add(source, Rule { except, ..Rule::new(keys) }, false);
            }
        }
    }

    fn add_profile(&mut self, profile: &Profile) {
        let knowledge = profile.apply_to(&self.uses);
        for (source, keys) in knowledge.yaml {
            self.yaml.entry(source).or_default().extend(keys.patterns());
        }
        self.gate = Some(knowledge.gate.clone());
        self.add(knowledge.gate.source, Rule::new(Keys::default()), true);
        self.add_consumed(|_| true, &knowledge.never);
        for (source, rule) in knowledge.read_once {
            self.add(source, rule, true);
        }
    }

    /// Our own annotations win: a source that they chose keeps its keys, and `reroll/auto` or a profile overrules their auto.
    fn add_peers(&mut self, peers: &Peers, follow: bool) {
        let ours: BTreeSet<Source> = self.sources.keys().cloned().collect();
        let mut reloader: Vec<_> =
            peers.named.iter().map(|source| (source.clone(), Condition::UnlessIgnored)).collect();
        if follow {
            let used: BTreeSet<&Source> = self.uses.iter().map(|found| &found.source).collect();
            for (kind, condition) in &peers.follow {
                reloader.extend(
                    used.iter().filter(|source| source.kind == *kind).map(|source| ((*source).clone(), *condition)),
                );
            }
            if peers.wave_auto {
                self.add_consumed(|source| !ours.contains(source), &Entries::new());
            }
        }
        reloader.retain(|(source, _)| !peers.excluded.contains(source));
        let wave = peers.wave_extra.iter().map(|source| (source.clone(), Condition::Always));
        for (source, condition) in reloader.into_iter().chain(wave).filter(|(source, _)| !ours.contains(source)) {
            self.add(source, Rule::whole(condition), false);
        }
        self.patterns.clone_from(&peers.patterns);
        self.excluded.clone_from(&peers.excluded);
    }
}
