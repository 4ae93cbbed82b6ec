//! The annotations of Reloader and Wave, read as those programs read them.

use std::{collections::BTreeSet, time::Duration};

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{annotations::Problem, duration, reader::PolicyInput};
use crate::model::{
    meta::Annotations,
    source::{Source, SourceKind, is_namespace_name, is_object_name},
};

const RELOADER: &str = "reloader.stakater.com/";
const WAVE: &str = "wave.pusher.com/";
const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
const ROLLOUT_STRATEGY: &str = "reloader.stakater.com/rollout-strategy";
const WAVE_ENABLED: &str = "wave.pusher.com/update-on-config-change";
const KINDS: [(SourceKind, &str); 2] = [(SourceKind::ConfigMap, "configmap"), (SourceKind::Secret, "secret")];
const MAX_PATTERNS: usize = 32;

/// What a source's own annotations must say for a rule to apply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MarkCondition {
    Always,
    UnlessIgnored,
    IfMatched,
}

/// Reloader's annotations on a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    ignored: bool,
    matched: bool,
}

impl Marks {
    /// Whether [`Self::of`] has any use for this annotation.
    pub fn reads(annotation: &str) -> bool {
        matches!(annotation.strip_prefix(RELOADER), Some("ignore" | "match"))
    }

    pub fn of(annotations: &Annotations) -> Self {
        let is_set = |name: &str| annotations.get(&format!("{RELOADER}{name}")).is_some_and(|value| value == "true");
        Self { ignored: is_set("ignore"), matched: is_set("match") }
    }

    pub fn meet(self, condition: MarkCondition) -> bool {
        match condition {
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
        self.kind == source.kind && source.namespace.is_none() && self.regex.is_match(source.name.as_bytes())
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.regex.as_str() == other.regex.as_str()
    }
}

#[derive(Default)]
pub struct Peers {
    /// Reloader: kinds of which every source that the pod uses counts, with all its keys.
    pub follow: Vec<(SourceKind, MarkCondition)>,
    /// Reloader: sources that count whether the pod uses them or not.
    pub named: Vec<Source>,
    pub patterns: Vec<Pattern>,
    pub excluded: BTreeSet<Source>,
    pub pause_period: Option<Duration>,
    /// Reloader: restart a Rollout's pods, and start no canary.
    pub restarts: bool,
    pub wave_auto: bool,
    pub wave_extra: Vec<Source>,
    /// What reroll cannot honour.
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

pub fn read(subject: &PolicyInput<'_>) -> Peers {
    let mut peers = Peers::default();
    for (kind, word) in KINDS {
        peers.read_reloader(subject, kind, word);
    }
    if let Some(period) = subject.workload.get(PAUSE_PERIOD) {
        peers.pause_period = duration::parse(period).map_err(|cause| peers.warn(PAUSE_PERIOD, cause)).ok();
    }
    peers.restarts = subject.workload.get(ROLLOUT_STRATEGY).is_some_and(|strategy| strategy == "restart");
    if subject.workload.get(WAVE_ENABLED).is_some_and(|value| value == "true") {
        peers.wave_auto = true;
        for (kind, word) in KINDS {
            peers.read_wave_extras(subject, kind, &format!("{WAVE}extra-{word}s"));
        }
    }
    peers.report_the_rest(subject);
    peers
}

/// The annotations that Reloader reads for one kind of source: reload, typed auto, auto, search.
fn reloader_names(word: &str) -> [String; 4] {
    [
        format!("{word}.{RELOADER}reload"),
        format!("{word}.{RELOADER}auto"),
        format!("{RELOADER}auto"),
        format!("{RELOADER}search"),
    ]
}

fn list<'a>(annotations: &'a Annotations, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    annotations.get(name).into_iter().flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

impl Peers {
    fn warn(&mut self, name: &str, cause: impl std::fmt::Display) {
        self.warnings.push(Problem::new(name, cause));
    }

    fn read_reloader(&mut self, subject: &PolicyInput<'_>, kind: SourceKind, word: &str) {
        let names = reloader_names(word);
        let on_workload = names.iter().any(|name| subject.workload.contains_key(name));
        let annotations = if on_workload { subject.workload } else { subject.template };
        let [reload, typed_auto, auto, search] = &names;
        let value = |name: &str| annotations.get(name).map_or("", String::as_str);
        let is_true = |name: &str| matches!(value(name), "1" | "t" | "T" | "true" | "True" | "TRUE");
        if is_true(auto) || is_true(typed_auto) {
            self.follow.push((kind, MarkCondition::UnlessIgnored));
        } else if value(search) == "true" {
            self.follow.push((kind, MarkCondition::IfMatched));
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
        let excluded = list(subject.workload, &format!("{word}s.exclude.{RELOADER}reload"));
        self.excluded.extend(excluded.map(|name| Source::new(kind, name)));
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

    fn report_the_rest(&mut self, subject: &PolicyInput<'_>) {
        let mut known = [PAUSE_PERIOD, ROLLOUT_STRATEGY, WAVE_ENABLED].map(str::to_owned).to_vec();
        for (_, word) in KINDS {
            known.extend(reloader_names(word));
            known.extend([format!("{word}s.exclude.{RELOADER}reload"), format!("{WAVE}extra-{word}s")]);
        }
        let names: BTreeSet<&String> = subject.workload.keys().chain(subject.template.keys()).collect();
        for name in names.into_iter().filter(|name| is_setting(name) && !known.contains(name)) {
            let hint =
                if name.starts_with("secretproviderclass") { "; name the mounted folder in reroll/watch" } else { "" };
            self.warn(name, format!("reroll has no such setting, so it has no effect{hint}"));
        }
    }
}
