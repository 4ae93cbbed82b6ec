//! What stays the same through one history: the workload's containers, how each gets its config, and the settings.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::{model::source::Source, workload::WorkloadKind};

/// The keys that matter. `a` is always there, and `b` comes and goes.
pub const RELEVANT_KEYS: [&str; 2] = ["a", "b"];
/// Every source also has this key, which `reroll/ignore` names.
pub const IGNORED_KEY: &str = "other";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourceId {
    Settings,
    Passwords,
    /// The one that `reroll/watch` names. `reroll/auto` finds the others.
    Named,
}

impl SourceId {
    pub const ALL: [Self; 3] = [Self::Settings, Self::Passwords, Self::Named];

    /// Also the name of its volume.
    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => "settings",
            Self::Passwords => "passwords",
            Self::Named => "named",
        }
    }

    pub fn by_name(name: &str) -> Self {
        Self::ALL.into_iter().find(|id| id.name() == name).unwrap()
    }

    pub fn source(self) -> Source {
        if self == Self::Passwords { Source::secret(self.name()) } else { Source::config_map(self.name()) }
    }
}

/// One way in which a container gets one source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    EnvFrom(SourceId),
    /// One key, as the variable of the same name. It is optional if the key is `b`.
    Env(SourceId, &'static str),
    Volume(SourceId),
    /// The key `a`, mounted with `subPath`.
    SubPath(SourceId),
    /// The program reads the named source through the API.
    Api,
}

impl Input {
    pub fn source(self) -> SourceId {
        match self {
            Self::EnvFrom(source) | Self::Env(source, _) | Self::Volume(source) | Self::SubPath(source) => source,
            Self::Api => SourceId::Named,
        }
    }

    pub fn place(self) -> Place {
        match self {
            Self::EnvFrom(_) | Self::Env(..) => Place::Variable,
            Self::Volume(source) => Place::Volume(source),
            Self::SubPath(source) => Place::SubPath(source),
            Self::Api => Place::Api,
        }
    }

    pub fn takes(self, key: &str) -> bool {
        match self {
            Self::Env(_, its_key) => key == its_key,
            Self::SubPath(_) => key == "a",
            _ => true,
        }
    }

    pub fn is_mounted(self) -> bool {
        matches!(self, Self::Volume(_) | Self::SubPath(_))
    }

    pub fn is_reloadable(self) -> bool {
        self.place().is_reloadable()
    }

    /// Whether the container starts without the source.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Env(_, "b") | Self::Api)
    }
}

/// The content of a source.
pub type Data = BTreeMap<&'static str, u8>;

/// Where a program finds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Variable,
    Volume(SourceId),
    SubPath(SourceId),
    Api,
}

impl Place {
    /// Whether the program reads it, at its start and at each reload. The kubelet fixes the others before the start.
    pub fn is_reloadable(self) -> bool {
        matches!(self, Self::Volume(_) | Self::Api)
    }
}

/// All that a program sees of the relevant keys, and the source that each value came from.
pub type Config = BTreeMap<(Place, &'static str), (SourceId, u8)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Rollout,
    Signal,
    Http,
}

/// One of the application's containers.
#[derive(Clone, Debug)]
pub struct App {
    pub name: &'static str,
    pub is_init: bool,
    /// In the order in which the kubelet applies them, so a later variable overrides an earlier one.
    pub inputs: Vec<Input>,
    pub action: Action,
    /// Whether the action is in `reroll/containers`.
    pub is_listed: bool,
}

impl App {
    /// What the program sees if each input gives it this data.
    pub fn config<'a>(&self, data_of: impl Fn(Input) -> Option<&'a Data>) -> Config {
        let mut config = Config::new();
        for input in self.inputs.iter().copied() {
            for key in RELEVANT_KEYS.iter().filter(|key| input.takes(key)) {
                if let Some(value) = data_of(input).and_then(|data| data.get(key)) {
                    config.insert((input.place(), *key), (input.source(), *value));
                }
            }
        }
        config
    }

    /// Whether a change of that kind reaches this container by a reload, and not by a rollout.
    pub fn reloads(&self, is_reloadable: bool) -> bool {
        is_reloadable && self.action != Action::Rollout
    }
}

/// The container that `reroll/action` is meant for.
pub const MAIN_APP: &str = "web";

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a choice of its own")]
pub struct Scenario {
    pub kind: WorkloadKind,
    /// A Deployment's strategy. The other kinds replace one pod at a time.
    pub recreates: bool,
    /// If not, the controller serves it.
    pub has_sidecar: bool,
    pub has_native_sidecar: bool,
    pub apps: Vec<App>,
    /// Whether the pod spec shows in which container the process of `reroll/process` runs.
    pub shows_the_process: bool,
    /// Whether the sidecar can see the kubelet prepare a container.
    pub shows_preparations: bool,
    /// Whether the Role allows `patch` on the workload.
    pub may_patch: bool,
    pub debounce: &'static str,
    pub min_interval: &'static str,
}

impl Scenario {
    pub fn random(has_sidecar: bool, rng: &mut Rng) -> Self {
        let kind = rng.choice(WorkloadKind::BUILT_IN).unwrap();
        Self {
            kind,
            recreates: kind == WorkloadKind::Deployment && rng.bool(),
            has_sidecar,
            has_native_sidecar: rng.u8(..4) > 0 && has_sidecar,
            apps: random_apps(has_sidecar, rng),
            shows_the_process: rng.bool(),
            shows_preparations: rng.bool(),
            may_patch: rng.u8(..8) > 0 || !has_sidecar,
            debounce: rng.choice(["0s", "1s", "5s"]).unwrap(),
            min_interval: rng.choice(["0s", "30s"]).unwrap(),
        }
    }

    pub fn app(&self, name: &str) -> Option<&App> {
        self.apps.iter().find(|app| app.name == name)
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.apps.iter().flat_map(|app| app.inputs.iter().copied())
    }

    pub fn uses(&self, source: SourceId) -> bool {
        self.inputs().any(|input| input.source() == source)
    }

    /// The sources that have a volume.
    pub fn volumes(&self) -> impl Iterator<Item = SourceId> {
        SourceId::ALL.into_iter().filter(|id| self.inputs().any(|input| input.is_mounted() && input.source() == *id))
    }

    /// The value of `reroll/action`.
    pub fn default_action(&self) -> Action {
        self.app(MAIN_APP).filter(|app| !app.is_listed).map_or(Action::Rollout, |app| app.action)
    }
}

fn random_apps(can_reload: bool, rng: &mut Rng) -> Vec<App> {
    let names_a_source = rng.bool();
    let mut names = Vec::from_iter((rng.u8(..6) == 0).then_some("setup"));
    names.extend(&[MAIN_APP, "worker", "agent"][..rng.choice([1, 2, 2, 3]).unwrap()]);

    let (mut apps, mut default_is_a_reload) = (Vec::new(), false);
    for name in names {
        let is_init = name == "setup";
        let is_listed = !is_init && rng.u8(..4) == 0;
        let action = if can_reload && (is_listed || name == MAIN_APP) {
            rng.choice([Action::Rollout, Action::Rollout, Action::Signal, Action::Signal, Action::Http]).unwrap()
        } else {
            Action::Rollout
        };
        default_is_a_reload |= !is_listed && action != Action::Rollout;

        let mut inputs = random_inputs(rng, usize::from(!names_a_source));
        // To name a source says that the programs read it. With a reload in `reroll/action`, it says so of that one.
        let reads_named_sources = !is_init && (is_listed || name == MAIN_APP || !default_is_a_reload);
        if names_a_source && rng.u8(..3) == 0 {
            inputs.push(Input::EnvFrom(SourceId::Named));
        } else if names_a_source && reads_named_sources {
            inputs.push(Input::Api);
        }
        inputs.sort_by_key(|input| !matches!(input, Input::EnvFrom(_)));
        apps.push(App { name, is_init, inputs, action, is_listed });
    }
    apps
}

fn random_inputs(rng: &mut Rng, at_least: usize) -> Vec<Input> {
    let mut inputs = Vec::new();
    for _ in 0..rng.usize(at_least..=at_least + 1) {
        let source = rng.choice([SourceId::Settings, SourceId::Passwords]).unwrap();
        let input = match rng.u8(..10) {
            0..=2 => Input::EnvFrom(source),
            3 | 4 => Input::Env(source, rng.choice(RELEVANT_KEYS).unwrap()),
            5..=8 => Input::Volume(source),
            _ => Input::SubPath(source),
        };
        if !inputs.contains(&input) {
            inputs.push(input);
        }
    }
    inputs
}
