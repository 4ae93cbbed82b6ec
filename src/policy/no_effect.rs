//! Finds the annotations that can have no effect, be they reroll's, Reloader's or Wave's.
//!
//! Each rule below answers with the cause, and an annotation is reported for the first that applies. A switch that is
//! set to false is a choice, and no mistake.

use std::collections::BTreeSet;

use super::{
    annotations::{self, AUTO, IGNORE, PROFILE, Problem, WATCH},
    peers::{self, KINDS, Marks, Peers, ReloaderNames},
    reader::{PolicyInput, is_setting},
};
use crate::model::source::{SourceKind, is_object_name};

/// What all the annotations of one workload add up to, as far as the effect of a single one depends on it.
pub struct Selection<'a> {
    pub subject: &'a PolicyInput<'a>,
    pub peers: &'a Peers,
    /// `reroll/auto` or a profile has said what to take from the pod spec, so the other tools' switches are not read.
    pub overrides_peers: bool,
    /// The kinds that `--auto-reload-all` follows.
    pub by_default: &'a [SourceKind],
    /// The kinds of which the pod uses a source.
    pub used: BTreeSet<SourceKind>,
    /// False only if nothing at all asks for a source to be watched, and no mistake explains that.
    pub may_watch: bool,
}

impl Selection<'_> {
    pub fn annotations_without_effect(&self) -> Vec<Problem> {
        let PolicyInput { workload, template, .. } = self.subject;
        let mut problems = Vec::new();
        for (name, value) in workload.iter().filter(|(name, _)| is_setting(name)) {
            problems.extend(self.why_idle(name, value).map(|cause| problem(name, &cause)));
        }
        // Charts often write the same annotations in both places, and a bare pod has only one place.
        for (name, value) in template.iter().filter(|(name, value)| workload.get(*name) != Some(value)) {
            if is_setting(name) && !problems.iter().any(|problem| problem.annotation == *name) {
                let cause = self.why_unread_on_the_template(name).or_else(|| self.why_idle(name, value));
                problems.extend(cause.map(|cause| problem(name, &cause)));
            }
        }
        problems
    }

    fn why_unread_on_the_template(&self, name: &str) -> Option<String> {
        let workload = self.subject.workload;
        if workload.contains_key(name) {
            return Some("the value on the pod template is hidden by the workload's; remove one of the two".into());
        }
        if peers::is_read_only_on_the_workload(name) {
            return Some("it is not read on the pod template; move it to the workload".into());
        }
        let hidden_by: Option<Vec<String>> = kinds_chosen_by(name).map(|(_, names)| names.first_in(workload)).collect();
        let other = hidden_by?.into_iter().next()?;
        Some(format!("{other} on the workload hides it on the pod template; put both in one place"))
    }

    /// For an annotation that is in a place where it is read.
    fn why_idle(&self, name: &str, value: &str) -> Option<String> {
        if annotations::is_setting(name) {
            let chooses_sources = [WATCH, AUTO, PROFILE].contains(&name);
            return if chooses_sources { None } else { self.nothing_to_watch() };
        }
        if let Some(cause) = unknown_name(name).or_else(|| wrong_value(name, value)) {
            return Some(cause);
        }
        if let Some((kind, _)) = KINDS.into_iter().find(|(_, names)| names.exclude == name) {
            return self.why_no_exclusion(kind, value);
        }
        match name {
            peers::PAUSE_PERIOD | peers::ROLLOUT_STRATEGY => self.nothing_to_watch(),
            _ if peers::WAVE_EXTRAS.contains(&name) => {
                (!self.peers.wave_auto).then(|| format!("it needs {}: \"true\" on the workload", peers::WAVE_ENABLED))
            }
            _ if peers::is_a_switch(name) && peers::is_true(value) => self.why_no_switch(name),
            _ => self.why_no_veto(name),
        }
    }

    fn nothing_to_watch(&self) -> Option<String> {
        (!self.may_watch && self.is_whole())
            .then(|| format!("the annotations choose nothing to watch; name a source in {WATCH}, or set {AUTO}"))
    }

    /// A patch, or a Rollout with a `workloadRef`, has no image. What it lacks may be in another object.
    fn is_whole(&self) -> bool {
        self.subject.spec.containers.iter().any(|container| !container.image.is_empty())
    }

    fn why_no_exclusion(&self, kind: SourceKind, value: &str) -> Option<String> {
        let peers = self.peers;
        let is_selected = self.by_default.contains(&kind)
            || (kind == SourceKind::SecretProviderClass && self.overrides_peers)
            || (!self.overrides_peers && peers.follow.iter().any(|(followed, _)| *followed == kind))
            || peers.named.iter().any(|source| source.kind == kind)
            || peers.patterns.iter().any(|pattern| pattern.kind == kind);
        if !is_selected && self.is_whole() {
            return Some(format!(
                "it excludes only what Reloader's annotations select, and they select none of that kind; for other \
                 sources use {IGNORE}"
            ));
        }
        let pattern = peers::items(value).find(|item| !is_object_name(item))?;
        Some(format!("{pattern:?} is not a name, and an exclusion takes no pattern; list the names"))
    }

    /// For `auto`, `search` or Wave's switch, when it is on.
    fn why_no_switch(&self, name: &str) -> Option<String> {
        if self.overrides_peers {
            return Some(format!("{AUTO} or {PROFILE} decides in its place; remove one of the two"));
        }
        let kinds: Vec<SourceKind> = match name {
            peers::WAVE_ENABLED if !self.peers.wave_extra.is_empty() => return None,
            peers::WAVE_ENABLED => KINDS.map(|(kind, _)| kind).into(),
            _ => kinds_chosen_by(name).map(|(kind, _)| kind).collect(),
        };
        if name == peers::SEARCH && kinds.iter().all(|kind| self.peers.follows_all(*kind)) {
            return Some("auto already follows every source that the pod uses; remove one of the two".into());
        }
        let is_unused = self.is_whole() && !kinds.iter().any(|kind| self.used.contains(kind));
        is_unused.then(|| format!("the pod uses no source that it could follow; name the source in {WATCH}"))
    }

    /// Reloader follows a kind if either `auto` is true, so the one for that kind cannot turn the other off.
    fn why_no_veto(&self, name: &str) -> Option<String> {
        let (kind, _) = kinds_chosen_by(name).find(|(_, names)| names.typed_auto == name)?;
        let cause = format!("it does not turn off {}; set auto only for the kind to follow", peers::AUTO);
        self.peers.follows_all(kind).then_some(cause)
    }
}

fn problem(name: &str, cause: &str) -> Problem {
    Problem::new(name, format!("it has no effect: {cause}"))
}

/// The kinds of source for which Reloader reads this annotation to choose what to follow.
fn kinds_chosen_by(name: &str) -> impl Iterator<Item = (SourceKind, ReloaderNames)> {
    // A secret store has no annotation to search by.
    KINDS.into_iter().filter(move |(kind, names)| {
        names.choices().contains(&name) && (name != peers::SEARCH || *kind != SourceKind::SecretProviderClass)
    })
}

fn unknown_name(name: &str) -> Option<String> {
    let is_an_exclusion = KINDS.iter().any(|(_, names)| names.exclude == name);
    if is_an_exclusion || peers::is_read_only_on_the_workload(name) || kinds_chosen_by(name).next().is_some() {
        None
    } else if Marks::reads(name) {
        Some("it is not read on a workload; move it to the ConfigMap or Secret".into())
    } else {
        Some("reroll has no such setting".into())
    }
}

fn wrong_value(name: &str, value: &str) -> Option<String> {
    let (is_known, wanted) = match name {
        peers::SEARCH | peers::WAVE_ENABLED => (value == "true" || peers::is_false(value), r#""true""#),
        peers::ROLLOUT_STRATEGY => (["restart", "rollout"].contains(&value), r#""restart" or "rollout""#),
        // The reader of the duration says what is wrong with it.
        peers::PAUSE_PERIOD => return None,
        _ if peers::is_a_switch(name) => (peers::is_true(value) || peers::is_false(value), r#""true" or "false""#),
        _ => (peers::items(value).next().is_some(), "a list of names"),
    };
    (!is_known).then(|| format!("{value:?} is not {wanted}"))
}
