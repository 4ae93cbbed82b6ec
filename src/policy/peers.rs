//! The annotations of Reloader and Wave, read as those programs read them.

use std::{collections::BTreeSet, time::Duration};

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{
    annotations::{ACTION, Problem},
    duration,
    reader::PolicyInput,
};
use crate::model::{
    clock::Time,
    meta::Annotations,
    pod::Pod,
    source::{Source, SourceKind, is_namespace_name, is_object_name},
};

const RELOADER: &str = "reloader.stakater.com/";
const WAVE: &str = "wave.pusher.com/";
pub(super) const AUTO: &str = "reloader.stakater.com/auto";
pub(super) const SEARCH: &str = "reloader.stakater.com/search";
pub(super) const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
pub(super) const ROLLOUT_STRATEGY: &str = "reloader.stakater.com/rollout-strategy";
pub(super) const WAVE_ENABLED: &str = "wave.pusher.com/update-on-config-change";
/// In the order of [`KINDS`]. Wave has no secret stores.
pub(super) const WAVE_EXTRAS: [&str; 2] = ["wave.pusher.com/extra-configmaps", "wave.pusher.com/extra-secrets"];
/// Each kind of source, with Reloader's annotations for it.
pub(super) const KINDS: [(SourceKind, ReloaderNames); 3] = [
    (SourceKind::ConfigMap, FOR_CONFIG_MAPS),
    (SourceKind::Secret, FOR_SECRETS),
    (SourceKind::SecretProviderClass, FOR_STORES),
];
pub(super) const FOR_CONFIG_MAPS: ReloaderNames = ReloaderNames {
    reload: "configmap.reloader.stakater.com/reload",
    typed_auto: "configmap.reloader.stakater.com/auto",
    exclude: "configmaps.exclude.reloader.stakater.com/reload",
};
const FOR_SECRETS: ReloaderNames = ReloaderNames {
    reload: "secret.reloader.stakater.com/reload",
    typed_auto: "secret.reloader.stakater.com/auto",
    exclude: "secrets.exclude.reloader.stakater.com/reload",
};
const FOR_STORES: ReloaderNames = ReloaderNames {
    reload: "secretproviderclass.reloader.stakater.com/reload",
    typed_auto: "secretproviderclass.reloader.stakater.com/auto",
    exclude: "secretproviderclasses.exclude.reloader.stakater.com/reload",
};
const MAX_PATTERNS: usize = 32;
/// Begins the name of each variable with which Reloader starts a rollout.
pub const HASH_VARIABLE: &str = "STAKATER_";
/// The annotations with which Reloader and Wave do.
pub const HASH_ANNOTATIONS: [&str; 2] = ["reloader.stakater.com/last-reloaded-from", "wave.pusher.com/config-hash"];

/// Whether Reloader or Wave is taken to have made the pod for that edit. Times are whole seconds, and they act within one.
pub fn have_delivered(edited: Time, pod: &Pod) -> bool {
    let has_a_hash = HASH_ANNOTATIONS.iter().any(|name| pod.metadata.annotations.contains_key(*name))
        || pod.spec.all_containers().flat_map(|it| &it.env).any(|variable| variable.name.starts_with(HASH_VARIABLE));
    has_a_hash && pod.created() >= edited
}

/// What a source's own annotations must say for a rule to apply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MarkCondition {
    Always,
    UnlessIgnored,
    IfMatched,
}

/// What a source's own metadata says of whether it counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    ignored: bool,
    matched: bool,
    /// Its labels do not match the controller's `--resource-label-selector`, so no rule applies to it.
    #[serde(skip)]
    pub is_out_of_scope: bool,
}

impl Marks {
    /// Whether [`Self::of`] has any use for this annotation.
    pub fn reads(annotation: &str) -> bool {
        matches!(annotation.strip_prefix(RELOADER), Some("ignore" | "match"))
    }

    pub fn of(annotations: &Annotations) -> Self {
        let is_set = |name: &str| annotations.get(&format!("{RELOADER}{name}")).is_some_and(|value| value == "true");
        Self { ignored: is_set("ignore"), matched: is_set("match"), is_out_of_scope: false }
    }

    pub fn meet(self, condition: MarkCondition) -> bool {
        match condition {
            _ if self.is_out_of_scope => false,
            MarkCondition::Always => true,
            MarkCondition::UnlessIgnored => !self.ignored,
            MarkCondition::IfMatched => self.matched && !self.ignored,
        }
    }
}

/// A regular expression for the names of sources. Finding those takes a namespace-wide watch.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub kind: SourceKind,
    pub regex: Regex,
}

impl Pattern {
    pub fn matches(&self, source: &Source) -> bool {
        let may_be_a_source = source.namespace.is_none() && crate::model::pin::original_name(&source.name).is_none();
        self.kind == source.kind && may_be_a_source && self.regex.is_match(source.name.as_bytes())
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.regex.as_str() == other.regex.as_str()
    }
}

#[derive(Clone, Default)]
pub struct Peers {
    /// Reloader: kinds of which every source that the pod uses counts, with all its keys.
    pub follow: Vec<(SourceKind, MarkCondition)>,
    /// The kinds for which no annotation says yes or no to that. `--auto-reload-all` decides for these.
    pub undecided: Vec<SourceKind>,
    /// Reloader: sources that count whether the pod uses them or not.
    pub named: Vec<Source>,
    pub patterns: Vec<Pattern>,
    pub excluded: BTreeSet<Source>,
    pub pause_period: Option<Duration>,
    /// Reloader: restart a Rollout's pods, and start no canary.
    pub restarts: bool,
    pub wave_auto: bool,
    pub wave_extra: Vec<Source>,
    /// The values that reroll cannot use.
    pub warnings: Vec<Problem>,
}

/// Whether the name is one that people set for Reloader or Wave, and not one that those programs write.
pub fn is_setting(name: &str) -> bool {
    let written = ["/last-reloaded-from", "/paused-at", "/config-hash", "/scheduling-disabled"];
    (name.contains(RELOADER) || name.starts_with(WAVE)) && !written.iter().any(|end| name.ends_with(end))
}

/// Whether the annotation says if the sources that the pod uses count, be it yes or no.
pub fn is_a_switch(name: &str) -> bool {
    name == WAVE_ENABLED || (name.contains(RELOADER) && (name.ends_with("/auto") || name.ends_with("/search")))
}

/// Whether it says which sources count.
pub(super) fn chooses_sources(name: &str) -> bool {
    is_a_switch(name) || (name.contains(RELOADER) && name.ends_with("/reload") && !name.contains(".exclude."))
}

pub(super) fn is_read_only_on_the_workload(name: &str) -> bool {
    [PAUSE_PERIOD, ROLLOUT_STRATEGY, WAVE_ENABLED].contains(&name) || WAVE_EXTRAS.contains(&name)
}

/// In one of Go's spellings.
pub fn is_true(value: &str) -> bool {
    matches!(value, "1" | "t" | "T" | "true" | "True" | "TRUE")
}

pub(super) fn is_false(value: &str) -> bool {
    matches!(value, "0" | "f" | "F" | "false" | "False" | "FALSE")
}

pub fn read(subject: &PolicyInput<'_>) -> Peers {
    let mut peers = Peers::default();
    for (kind, names) in KINDS {
        peers.read_reloader(subject, kind, &names);
    }
    if let Some(period) = subject.workload.get(PAUSE_PERIOD) {
        peers.pause_period = duration::parse(period).map_err(|cause| peers.warn(PAUSE_PERIOD, cause)).ok();
    }
    peers.restarts = subject.workload.get(ROLLOUT_STRATEGY).is_some_and(|strategy| strategy == "restart");
    if let Some(switch) = subject.workload.get(WAVE_ENABLED) {
        peers.undecided.clear();
        peers.wave_auto = switch == "true";
    }
    if peers.wave_auto {
        for ((kind, _), annotation) in KINDS.into_iter().zip(WAVE_EXTRAS) {
            peers.read_wave_extras(subject, kind, annotation);
        }
    }
    peers
}

/// Reloader's annotations for one kind of source.
pub(super) struct ReloaderNames {
    pub reload: &'static str,
    pub typed_auto: &'static str,
    pub exclude: &'static str,
}

impl ReloaderNames {
    /// Those that choose what to follow. Any of them on the workload hides all of them on the pod template.
    pub fn choices(&self) -> [&str; 4] {
        [self.reload, self.typed_auto, AUTO, SEARCH]
    }

    pub fn first_in(&self, annotations: &Annotations) -> Option<String> {
        self.choices().into_iter().find(|name| annotations.contains_key(*name)).map(str::to_owned)
    }
}

pub(super) fn items(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn list<'a>(annotations: &'a Annotations, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    items(annotations.get(name).map_or("", String::as_str))
}

/// A CronJob gets Jobs only if it asks for them: in reroll's words, or by choosing a source in Reloader's.
pub fn asks_for_jobs(workload: &Annotations, template: &Annotations) -> bool {
    let chooses_a_source = |(name, value): (&String, &String)| match name.split_once(RELOADER) {
        Some((_, "auto" | "search")) => is_true(value),
        Some((kind, "reload")) => !kind.ends_with("exclude.") && items(value).next().is_some(),
        _ => false,
    };
    match workload.get(ACTION).or(template.get(ACTION)) {
        Some(action) => action.trim().eq_ignore_ascii_case("run"),
        None => workload.iter().chain(template).any(chooses_a_source),
    }
}

impl Peers {
    /// Takes out what is about secret stores. Returns those of the `mounted` ones that it chooses, or `takes_all` does.
    pub(super) fn take_stores(&mut self, mounted: BTreeSet<Source>, takes_all: bool) -> BTreeSet<Source> {
        let kind = SourceKind::SecretProviderClass;
        let named: Vec<_> = self.named.extract_if(.., |source| source.kind == kind).collect();
        let patterns: Vec<_> = self.patterns.extract_if(.., |pattern| pattern.kind == kind).collect();
        let is_chosen =
            |store: &Source| takes_all || named.contains(store) || patterns.iter().any(|it| it.matches(store));
        mounted.into_iter().filter(|store| is_chosen(store) && !self.excluded.contains(store)).collect()
    }

    /// Whether one of Reloader's `auto` annotations is on for this kind.
    pub(super) fn follows_all(&self, kind: SourceKind) -> bool {
        self.follow.contains(&(kind, MarkCondition::UnlessIgnored))
    }

    /// Whether any annotation asks for a source to be watched.
    pub(super) fn asks_for_sources(&self) -> bool {
        self.wave_auto || !self.follow.is_empty() || !self.named.is_empty() || !self.patterns.is_empty()
    }

    fn warn(&mut self, name: &str, cause: impl std::fmt::Display) {
        self.warnings.push(Problem::new(name, cause));
    }

    fn read_reloader(&mut self, subject: &PolicyInput<'_>, kind: SourceKind, names: &ReloaderNames) {
        let ReloaderNames { reload, typed_auto, exclude } = *names;
        let annotations = if names.first_in(subject.workload).is_some() { subject.workload } else { subject.template };
        let value = |name: &str| annotations.get(name).map_or("", String::as_str);
        if is_true(value(AUTO)) || is_true(value(typed_auto)) {
            self.follow.push((kind, MarkCondition::UnlessIgnored));
        } else if value(SEARCH) == "true" && kind != SourceKind::SecretProviderClass {
            self.follow.push((kind, MarkCondition::IfMatched));
        }
        if value(AUTO).is_empty() && value(typed_auto).is_empty() {
            self.undecided.push(kind);
        }
        for item in list(annotations, reload) {
            if is_object_name(item) {
                self.named.push(Source::new(kind, item));
            } else if self.patterns.len() == MAX_PATTERNS {
                self.warn(
                    reload,
                    format!("patterns from {item:?} on are left out; reroll takes {MAX_PATTERNS} at most"),
                );
                break;
            } else {
                // Names are ASCII. Unicode classes would only make a pattern larger.
                match RegexBuilder::new(&format!("^{item}$")).unicode(false).size_limit(1 << 16).build() {
                    Ok(regex) => self.patterns.push(Pattern { kind, regex }),
                    Err(cause) => self.warn(
                        reload,
                        format!(
                            "the pattern {item:?} is left out: {}",
                            cause.to_string().lines().last().unwrap_or_default()
                        ),
                    ),
                }
            }
        }
        let holder = if subject.workload.contains_key(exclude) { subject.workload } else { subject.template };
        self.excluded.extend(list(holder, exclude).map(|name| Source::new(kind, name)));
    }

    fn read_wave_extras(&mut self, subject: &PolicyInput<'_>, kind: SourceKind, annotation: &str) {
        for item in list(subject.workload, annotation) {
            let (namespace, name) = item.split_once('/').map_or((None, item), |(space, name)| (Some(space), name));
            if is_object_name(name) && namespace.is_none_or(is_namespace_name) {
                let source = Source { namespace: namespace.map(str::to_owned), ..Source::new(kind, name) };
                self.wave_extra.push(source.seen_from(subject.namespace));
            } else {
                self.warn(annotation, format!("{item:?} is not watched: it cannot name a ConfigMap or Secret"));
            }
        }
    }
}
