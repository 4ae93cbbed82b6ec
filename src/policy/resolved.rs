//! A workload's policy: what is watched, and how to react.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    action::{Action, Reload},
    annotations::{ACTION, CONTAINERS, Problem},
    containers::{Actions, Reach},
    gate::Gate,
    keys::{Entries, Keys, MAX_SOURCES},
    peers::{MarkCondition, Pattern},
    pinning::Pinning,
    profile::{Dependency, Dependents, GeneratedKey},
    settings::Settings,
    turns::{Parallelism, ReloadOrder},
    uses::{PathMount, Use},
    watched::{References, Referring, Rule, Watched},
};
use crate::model::source::Source;

/// What a workload's annotations, pod spec and profile add up to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub sources: BTreeMap<Source, Box<Watched>>,
    /// Sources whose names match join `sources` through [`Policy::adopt`].
    pub patterns: Vec<Pattern>,
    /// The secret stores whose rotations count.
    pub stores: BTreeSet<Source>,
    /// All that the pod spec consumes, watched or not.
    pub uses: Vec<Use>,
    /// The containers that can see each watched path.
    pub path_mounts: Vec<PathMount>,
    /// The application's containers, without init containers and native sidecars.
    pub main_containers: BTreeSet<String>,
    pub settings: Settings,
    /// What the controller may pin in the workload's namespace.
    pub pinning: Pinning,
    /// If `reroll/action` is a reload: the containers that the pod spec shows it to reach.
    pub reach: Reach,
    /// The containers that rely on that reload, if there are several and the pod spec does not show which it reaches.
    pub in_doubt: BTreeSet<String>,
    /// Set if some sources must be valid before a restart. They are always among `sources`.
    pub gate: Option<Gate>,
    /// With a profile: the source that the checksum names even if none of its keys is watched.
    pub main_source: Option<Source>,
    /// Set if a restart for a new password must wait for a server.
    pub dependency: Option<Dependency>,
    /// The Secrets that these settings refer to join `sources` through [`Policy::follow`].
    pub(super) referring: Option<Referring>,
    /// Set if the profile knows of objects that depend on the config.
    pub dependents: Option<Dependents>,
    /// Reloader's annotations watch only the keys that the pod spec takes.
    pub(super) has_used_keys_only: bool,
    pub(super) ignore: Entries,
    pub(super) yaml: Entries,
    /// Sources that no pattern may bring in.
    pub(super) excluded: BTreeSet<Source>,
}

impl Policy {
    pub fn uses_of<'a>(&'a self, source: &'a Source) -> impl Iterator<Item = &'a Use> {
        self.uses.iter().filter(move |found| found.source == *source)
    }

    /// The keys that the pod spec takes from the source.
    pub(super) fn used_keys(&self, source: &Source) -> Keys {
        let mut keys = Keys::default();
        for found in self.uses_of(source) {
            match &found.keys {
                Some(files) => keys.extend(files.keys()),
                None => keys.extend(["*"]),
            }
        }
        keys
    }

    /// For a source that Reloader's annotations choose. `whole` makes the rule that Reloader itself follows.
    pub(super) fn reloaders_rule(&self, source: &Source, whole: fn(Keys) -> Rule) -> Rule {
        let is_narrowed = self.has_used_keys_only && self.uses_of(source).next().is_some();
        if is_narrowed { Rule::found(self.used_keys(source)) } else { whole(Keys::all()) }
    }

    /// False for a source that is not followed, or only so that the gate can check it.
    pub fn watches_keys_of(&self, source: &Source) -> bool {
        self.sources.get(source).is_some_and(|watched| !watched.is_only_checked())
    }

    /// The uses of sources that are watched.
    pub fn watched_uses(&self) -> impl Iterator<Item = &Use> {
        self.uses.iter().filter(|found| self.watches_keys_of(&found.source) || self.matches_a_pattern(&found.source))
    }

    /// The containers that surely read some watched path.
    fn path_readers(&self) -> impl Iterator<Item = &str> {
        self.path_mounts.iter().filter(|mount| mount.read_only).map(|mount| mount.container.as_str())
    }

    pub fn generated_keys(&self) -> impl Iterator<Item = &GeneratedKey> {
        self.sources.values().flat_map(|watched| &watched.generated)
    }

    pub fn watches_nothing(&self) -> bool {
        self.sources.is_empty() && self.patterns.is_empty() && self.stores.is_empty()
    }

    /// The action for each container, as far as the pod spec shows it.
    pub fn actions(&self) -> Actions<'_> {
        let default = &self.settings.action;
        // The sidecar sees for itself where a signal arrives.
        let unconfirmed = matches!(default.reload(), Some(Reload::Http(_))).then_some(&self.in_doubt);
        Actions { default, reach: &self.reach, unconfirmed, own: &self.settings.containers }
    }

    /// The profile's dependents, if the settings let reroll refresh them.
    pub fn refreshed_dependents(&self) -> Option<&Dependents> {
        self.dependents.as_ref().filter(|_| self.settings.refresh && self.settings.action != Action::Report)
    }

    /// Whether a change can lead to a rollout, which takes `patch` on the workload.
    pub fn may_roll(&self) -> bool {
        let actions = self.actions();
        let is_set_to_roll = actions.default.rolls() || actions.own.values().any(Action::rolls);
        let needs_restart = |found: &Use| match actions.of(&found.container) {
            Action::Rollout | Action::Refresh | Action::Restart | Action::Evict | Action::Run => true,
            Action::Reload(_) => found.frozen().is_some(),
            Action::Report | Action::Nothing => false,
        };
        let misses_a_path_reader = self.path_readers().any(|container| actions.is_out_of_reach(container));
        is_set_to_roll || misses_a_path_reader || self.watched_uses().any(needs_restart) || !self.in_doubt.is_empty()
    }

    /// Sets [`Self::in_doubt`]. Call it once the sources are known.
    pub(super) fn find_containers_in_doubt(&mut self) {
        if self.settings.action.reload().is_none() || self.reach != Reach::Unknown {
            return;
        }
        let reloadable = self.watched_uses().filter(|found| found.frozen().is_none());
        let containers = reloadable.map(|found| found.container.as_str()).chain(self.path_readers());
        let unlisted = containers.filter(|container| !self.settings.containers.contains_key(*container));
        let containers: BTreeSet<String> = unlisted.map(str::to_owned).collect();
        if containers.len() > 1 {
            self.in_doubt = containers;
        }
    }

    /// Set if the HTTP call in `reroll/action` cannot spare the pods a rollout.
    pub fn reach_warning(&self) -> Option<Problem> {
        let Reload::Http(http) = self.settings.action.reload()? else { return None };
        let containers = self.in_doubt.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        let cause = format!(
            "the pod spec does not show which of the containers {containers} listens on port {}, so each change gets \
             a rollout. Declare that port in the container's ports, or give each container its action in {CONTAINERS}",
            http.url.port()
        );
        (!self.in_doubt.is_empty()).then(|| Problem::new(ACTION, cause))
    }

    /// False if only paths are watched, and one reload serves them. `run` can then take its settings as flags.
    pub fn needs_api(&self) -> bool {
        let only_paths =
            self.patterns.is_empty() && !self.sources.is_empty() && self.sources.keys().all(Source::is_path);
        let one_reload = self.settings.action.reload().is_some() && self.settings.containers.is_empty();
        // No flag stands for these.
        let needs_annotations =
            self.gate.is_some() || self.settings.turns.max_parallel.is_some_and(|it| it != Parallelism::ALL);
        !(only_paths && one_reload) || needs_annotations || self.may_roll()
    }

    /// `None` if the replicas take no turns to reload.
    pub fn reload_order(&self) -> Option<ReloadOrder> {
        match self.settings.turns.max_parallel {
            _ if !self.settings.reloads() || !self.needs_api() => None,
            None => Some(ReloadOrder::OneFirst),
            Some(Parallelism::ALL) => None,
            Some(limit) => Some(ReloadOrder::Limited(limit)),
        }
    }

    /// The volumes that the sidecar should mount, to see the files that the pod really got.
    pub fn volumes(&self) -> BTreeSet<&str> {
        self.watched_uses().filter_map(Use::mounted).map(|mounted| mounted.volume.as_str()).collect()
    }

    fn matches_a_pattern(&self, source: &Source) -> bool {
        !self.excluded.contains(source) && self.patterns.iter().any(|pattern| pattern.matches(source))
    }

    /// Adds `source` if its name matches a pattern. False if it matches and there is no room for it.
    pub fn adopt(&mut self, source: &Source) -> bool {
        if self.matches_a_pattern(source) && self.sources.get(source).is_none_or(|watched| watched.rules.is_empty()) {
            if self.sources.len() >= MAX_SOURCES && !self.sources.contains_key(source) {
                return false;
            }
            self.add(source.clone(), self.reloaders_rule(source, Rule::named).on(MarkCondition::UnlessIgnored), false);
        }
        true
    }

    /// Adds each source in the pod spec whose name matches a pattern.
    pub fn adopt_the_used(&mut self) {
        for source in self.uses.iter().map(|found| found.source.clone()).collect::<Vec<_>>() {
            self.adopt(&source);
        }
    }

    /// The keys of `source` that may hold references.
    pub fn referring_keys(&self, source: &Source) -> Keys {
        let keys = self.referring.as_ref().and_then(|referring| referring.settings.get(source));
        keys.cloned().unwrap_or_default()
    }

    /// The label without which `source` counts as absent. It applies to a Secret that only references bring in.
    pub fn required_label(&self, source: &Source) -> Option<&(String, String)> {
        let (referring, watched) = (self.referring.as_ref()?, self.sources.get(source)?);
        watched.is_only_referred_to.then_some(&referring.label)
    }

    /// Watches the keys that `references` name, in place of those that earlier ones did. False if some find no room.
    pub fn follow(&mut self, references: &References) -> bool {
        self.referring.as_ref().is_none_or(|referring| referring.follow(references, &self.ignore, &mut self.sources))
    }

    /// Follows the gate's sources, also those that are ignored. That makes none of their keys count as a change.
    pub(super) fn add_gated_sources(&mut self) {
        for gated in self.gate.clone().into_iter().flat_map(|gate| gate.sources) {
            let watched = self.observe(gated.source);
            watched.expected |= gated.is_required;
            watched.validated = gated.validated;
        }
    }

    /// Puts keys of `source` behind the gate. False if no change to that source is watched.
    pub(super) fn validate(&mut self, source: &Source, keys: Keys) -> bool {
        let is_watched = self.sources.contains_key(source) || self.matches_a_pattern(source);
        if is_watched {
            self.gate.get_or_insert_default().validate(source, keys);
        }
        is_watched
    }

    /// Has `source` read, whether or not a change to it causes anything.
    pub(super) fn observe(&mut self, source: Source) -> &mut Watched {
        let ignored = self.ignore.get(&source).cloned().unwrap_or_default();
        self.sources.entry(source).or_insert_with(|| Box::new(Watched { ignored, ..Watched::default() }))
    }

    /// Watches `source` by `rule`, unless it is ignored as a whole. See [`Watched::expected`] for `expected`.
    pub(super) fn add(&mut self, source: Source, rule: Rule, expected: bool) {
        let ignored = self.ignore.get(&source).cloned().unwrap_or_default();
        if ignored.is_all() {
            return;
        }
        let yaml = self.yaml.get(&source).cloned().unwrap_or_default();
        let watched = self.sources.entry(source).or_insert_with(|| Box::new(Watched { ignored, ..Watched::default() }));
        watched.yaml = yaml;
        watched.rules.push(rule);
        watched.expected |= expected;
        watched.is_only_referred_to = false;
    }
}
