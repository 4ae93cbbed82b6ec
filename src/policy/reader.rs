//! Reads a policy from a workload's annotations: reroll's own, a profile's, and those of Reloader and Wave.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    action::Action,
    annotations::{self, Problem, Reader},
    containers::Reach,
    gate,
    keys::{self, Entries, Keys, MAX_SOURCES},
    no_effect::Selection,
    peers::{self, MarkCondition, Peers},
    profile::{InstalledProfile, LazyProfiles},
    resolved::Policy,
    settings::Settings,
    uses,
    watched::Rule,
};
use crate::model::{
    meta::Annotations,
    pod::{PodSpec, Volume},
    source::{Source, SourceKind},
};

/// A policy, and what was wrong with the annotations that it was read from.
#[derive(Clone, Debug)]
pub struct Parsed {
    /// With defaults in place of whatever is wrong.
    pub policy: Policy,
    pub errors: Vec<Problem>,
    /// Settings that have no effect, such as those of other reloaders that reroll cannot honour. The rest stand.
    pub warnings: Vec<Problem>,
}

/// Whether an annotation of this name is a setting for reroll: one of ours, Reloader's or Wave's.
pub fn is_setting(name: &str) -> bool {
    annotations::is_setting(name) || peers::is_setting(name)
}

pub fn read(subject: &PolicyInput<'_>, profiles: &LazyProfiles) -> Parsed {
    read_with_default(subject, profiles, false)
}

/// With `watches_all`, the keys that the pod spec takes are watched in each kind of source that no annotation decides on.
pub(super) fn read_with_default(subject: &PolicyInput<'_>, profiles: &LazyProfiles, watches_all: bool) -> Parsed {
    let mut reader = Reader::new(subject.workload, subject.template);
    let peers = peers::read(subject);
    let entries = |text: &str| keys::parse(text).map(|entries| keys::seen_from(subject.namespace, entries));
    let watch = reader.get(annotations::WATCH, entries).unwrap_or_default();
    let auto = reader.get(annotations::AUTO, annotations::boolean);
    let profile = reader.get(annotations::PROFILE, |name| profiles.find(name, subject.labels));
    let mut policy = Policy {
        uses: uses::find(subject.spec),
        main_containers: subject.spec.containers.iter().map(|container| container.name.clone()).collect(),
        settings: Settings::read(&mut reader, subject.spec, &peers),
        ignore: reader.get(annotations::IGNORE, entries).unwrap_or_default(),
        yaml: reader.get(annotations::YAML, entries).unwrap_or_default(),
        has_used_keys_only: reader.get(annotations::USED_KEYS_ONLY, annotations::boolean).unwrap_or(false),
        ..Policy::default()
    };
    if let Some(reload) = policy.settings.action.reload() {
        policy.reach = Reach::guess(reload, subject.spec);
    }
    match profile.map(|profile| profiles.install(profile, subject.spec, &policy.uses)) {
        Some(profile) => add_profile(&mut policy, profile),
        None if auto == Some(true) => add_consumed(&mut policy, |source| !watch.contains_key(source), &Entries::new()),
        None => {}
    }
    for (source, keys) in watch {
        let consumed = policy.uses_of(&source).next().is_some();
        policy.add(source.clone(), Rule::named(keys), !consumed && !source.is_path());
    }
    let overrides_peers = auto.is_some() || profile.is_some();
    let has_chosen = [annotations::WATCH, annotations::AUTO, annotations::PROFILE].iter().any(|name| reader.has(name));
    let by_default = if watches_all && !has_chosen { peers.undecided.as_slice() } else { &[] };
    let stores: BTreeSet<Source> = subject.spec.volumes.iter().filter_map(Volume::provider_class).collect();
    let used = policy.uses.iter().map(|found| &found.source).chain(&stores).map(|source| source.kind).collect();
    let kind = SourceKind::SecretProviderClass;
    let takes_all_stores = auto.unwrap_or(profile.is_some() || peers.follows_all(kind) || by_default.contains(&kind));
    let mut of_the_api = peers.clone();
    policy.stores = of_the_api.take_stores(stores, takes_all_stores);
    add_peers(&mut policy, &of_the_api, !overrides_peers);
    add_by_default(&mut policy, by_default, &peers);

    let asks_for_sources = auto == Some(true)
        || reader.has(annotations::WATCH)
        || profile.is_some()
        || peers.asks_for_sources()
        || !by_default.is_empty();
    let selection = Selection {
        subject,
        peers: &peers,
        overrides_peers,
        by_default,
        used,
        may_watch: asks_for_sources || !reader.errors.is_empty(),
    };
    let mut warnings = peers.warnings.clone();
    warnings.extend(selection.annotations_without_effect());
    warnings.extend(add_validated(&mut policy, &mut reader, subject.namespace));
    warnings.extend(idle_turn_setting(&policy, &reader));
    policy.add_gated_sources();
    if let Some(dependents) = policy.dependents.as_ref().filter(|_| policy.settings.action == Action::Refresh) {
        // It is read only to see whether the key is there.
        policy.observe(dependents.picked_up_if.source.clone());
    }
    if policy.sources.len() > MAX_SOURCES {
        let cause = format!(
            "the pod has {} sources, and the limit is {MAX_SOURCES}; leave some out with reroll/ignore",
            policy.sources.len()
        );
        reader.refuse(if auto == Some(true) { annotations::AUTO } else { annotations::WATCH }, cause);
        policy.sources.clear();
        policy.gate = None;
    }
    let watched_paths = policy.sources.keys().filter(|source| source.is_path());
    policy.path_mounts = watched_paths.flat_map(|path| uses::mounts_of(path, subject.spec)).collect();
    policy.find_containers_in_doubt();
    Parsed { policy, errors: reader.errors, warnings }
}

/// Returns a warning for each source in `reroll/validate` that is not watched.
fn add_validated(policy: &mut Policy, reader: &mut Reader, namespace: Option<&str>) -> Vec<Problem> {
    let mut warnings = Vec::new();
    let entries = reader.get(annotations::VALIDATE, gate::parse_validate).unwrap_or_default();
    for (source, keys) in keys::seen_from(namespace, entries) {
        if !policy.validate(&source, keys) {
            let cause = format!("{source} is not watched, so it is not checked; correct the name, or watch it");
            warnings.push(Problem::new(annotations::VALIDATE, cause));
        }
    }
    warnings
}

/// No error, so that a change of the action alone is never refused.
fn idle_turn_setting(policy: &Policy, reader: &Reader) -> Option<Problem> {
    let has_an_effect = policy.settings.action == Action::Evict || policy.settings.reloads();
    let cause = "it limits reloads in place and evictions, and no action is signal, http or evict; \
        the pace of a rollout is set by the workload's maxUnavailable";
    (reader.has(annotations::MAX_PARALLEL) && !has_an_effect).then(|| Problem::new(annotations::MAX_PARALLEL, cause))
}

/// The keys that the pod spec takes from each `wanted` source.
fn consumed(policy: &Policy, wanted: impl Fn(&Source) -> bool) -> Entries {
    let sources: BTreeSet<&Source> = policy.uses.iter().map(|found| &found.source).filter(|it| wanted(it)).collect();
    sources.into_iter().map(|source| (source.clone(), policy.used_keys(source))).collect()
}

/// Like `reroll/auto`, and it honours the ways in which Reloader's users leave a source out.
fn add_by_default(policy: &mut Policy, kinds: &[SourceKind], peers: &Peers) {
    for (source, keys) in consumed(policy, |source| kinds.contains(&source.kind) && !peers.excluded.contains(source)) {
        policy.add(source, Rule::found(keys).on(MarkCondition::UnlessIgnored), false);
    }
}

fn add_consumed(policy: &mut Policy, wanted: impl Fn(&Source) -> bool, except: &Entries) {
    for (source, keys) in consumed(policy, wanted) {
        let except = except.get(&source).cloned().unwrap_or_default();
        if !except.is_all() && !keys.is_empty() {
            policy.add(source, Rule { except, ..Rule::found(keys) }, false);
        }
    }
}

fn add_profile(policy: &mut Policy, profile: InstalledProfile) {
    for (source, keys) in profile.yaml {
        policy.yaml.entry(source).or_default().extend(keys.patterns());
    }
    policy.gate = Some(profile.gate);
    policy.main_source = Some(profile.main_source);
    add_consumed(policy, |_| true, &profile.never);
    for (source, rule) in profile.read_once {
        policy.add(source, rule, true);
    }
    for generated in profile.generates {
        if let Some(watched) = policy.sources.get_mut(&generated.source) {
            watched.generated.extend((!watched.ignores(&generated.key)).then_some(generated));
        }
    }
    for (source, keys) in profile.awaits {
        if let Some(watched) = policy.sources.get_mut(&source) {
            watched.awaited.extend(keys.patterns());
        }
    }
    policy.referring = profile.referring;
    policy.dependency = profile.dependency;
    policy.dependents = profile.dependents;
}

/// Our own annotations win: a source that they chose keeps its keys. `follow_spec` is false if `reroll/auto` or a
/// profile has already said what to take from the pod spec.
fn add_peers(policy: &mut Policy, peers: &Peers, follow_spec: bool) {
    let ours: BTreeSet<Source> = policy.sources.keys().cloned().collect();
    let mut rules: Vec<(Source, Rule)> = Vec::new();
    for source in &peers.named {
        rules.push((source.clone(), policy.reloaders_rule(source, Rule::named).on(MarkCondition::UnlessIgnored)));
    }
    if follow_spec {
        let used: BTreeSet<&Source> = policy.uses.iter().map(|found| &found.source).collect();
        for (kind, condition) in &peers.follow {
            for source in used.iter().filter(|source| source.kind == *kind) {
                rules.push(((*source).clone(), policy.reloaders_rule(source, Rule::found).on(*condition)));
            }
        }
        if peers.wave_auto {
            add_consumed(policy, |source| !ours.contains(source), &Entries::new());
        }
    }
    // Reloader's exclusions do not apply to Wave's sources.
    rules.retain(|(source, _)| !peers.excluded.contains(source));
    rules.extend(peers.wave_extra.iter().map(|source| (source.clone(), Rule::named(Keys::all()))));
    for (source, rule) in rules {
        if !ours.contains(&source) {
            policy.add(source, rule, false);
        }
    }
    policy.patterns.clone_from(&peers.patterns);
    policy.excluded.clone_from(&peers.excluded);
}

/// The parts of a workload that decide its policy. For a bare pod, `workload` and `template` are the same.
pub struct PolicyInput<'a> {
    pub namespace: Option<&'a str>,
    pub labels: &'a BTreeMap<String, String>,
    pub workload: &'a Annotations,
    pub template: &'a Annotations,
    pub spec: &'a PodSpec,
}
