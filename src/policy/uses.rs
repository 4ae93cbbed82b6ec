//! What a pod spec consumes: which container gets which keys or paths, and by which way.
//!
//! A container never sees a key if something later in its spec takes the same name.

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use crate::model::{
    pod::{Container, PodSpec, Reference, SIDECAR, TOKEN_VOLUME, Volume, VolumeMount, clean_path},
    snapshot::Snapshot,
    source::Source,
};

/// One way in which the pod spec gives one source to one container.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    pub container: String,
    /// An init container reads its config once, and no reload reaches it.
    pub runs_once: bool,
    pub source: Source,
    /// Each key with its file in the volume. `None` is every key, under its own name.
    pub keys: Option<BTreeMap<String, String>>,
    /// Whether the container starts without the source.
    pub optional: bool,
    /// The keys without which the container does not start.
    pub required: Vec<String>,
    pub way: Way,
    /// All that defines the variables or files among which its keys arrive.
    pub definitions: Arc<Definitions>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Way {
    Env,
    Volume(Mounted),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mounted {
    pub volume: String,
    /// A `subPath` mount keeps its content until the container restarts.
    pub sub_path: bool,
    /// Whether the volume is a projection, in which other sources may own some files.
    pub shared: bool,
}

/// Why only a restart can deliver a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frozen {
    Env,
    SubPath,
    InitContainer,
    /// The sidecar cannot read the file, so it cannot tell when a reload would find the new content.
    Unseen,
    /// Nothing shows that the reload reaches the container.
    Unconfirmed,
}

impl fmt::Display for Frozen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Env => "a key that arrives by env",
            Self::SubPath => "a key that is mounted with subPath",
            Self::InitContainer => "a key that an init container reads",
            Self::Unseen => "a file that the sidecar cannot read",
            Self::Unconfirmed => "a container that the reload cannot be shown to reach",
        })
    }
}

/// What is missing for a container to start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lack<'a> {
    Source,
    Key(&'a str),
}

impl Use {
    /// The file in the volume that holds `key`, or `None` if this use leaves the key out.
    pub fn file<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.keys.as_ref().map_or(Some(key), |keys| keys.get(key).map(String::as_str))
    }

    pub fn covers(&self, key: &str) -> bool {
        self.file(key).is_some()
    }

    /// What `state` lacks for the container to start.
    pub fn lacks(&self, state: Option<&Snapshot>) -> Option<Lack<'_>> {
        match state {
            None => (!self.optional).then_some(Lack::Source),
            Some(keys) => self.required.iter().find(|key| keys.get(key).is_none()).map(|key| Lack::Key(key)),
        }
    }

    /// Set if the pod spec alone shows that no reload can deliver its keys.
    pub fn frozen(&self) -> Option<Frozen> {
        match &self.way {
            _ if self.runs_once => Some(Frozen::InitContainer),
            Way::Env => Some(Frozen::Env),
            Way::Volume(mounted) => mounted.sub_path.then_some(Frozen::SubPath),
        }
    }

    pub fn mounted(&self) -> Option<&Mounted> {
        match &self.way {
            Way::Env => None,
            Way::Volume(mounted) => Some(mounted),
        }
    }
}

/// Every use by a container other than reroll's own.
pub fn find(spec: &PodSpec) -> Vec<Use> {
    let mut uses = Vec::new();
    for container in spec.all_containers().filter(|container| container.name != SIDECAR) {
        let runs_once = spec.runs_once(&container.name);
        uses.extend(env_uses(container, runs_once));
        for mount in container.volume_mounts.iter().filter(|mount| !mount.name.starts_with(TOKEN_VOLUME)) {
            if let Some(volume) = spec.volumes.iter().find(|volume| volume.name == mount.name) {
                uses.extend(volume_uses(container, runs_once, mount, volume));
            }
        }
    }
    uses
}

/// One use for each source, however many variables the container takes from it.
fn env_uses(container: &Container, runs_once: bool) -> Vec<Use> {
    let definitions = Arc::new(Definitions::of_variables(container));
    let single_keys = container.env.iter().filter_map(|variable| variable.reference());
    let whole_sources = container.env_from.iter().filter_map(|from| from.reference());
    let mut uses: BTreeMap<Source, Use> = BTreeMap::new();
    for (source, reference) in single_keys.chain(whole_sources) {
        let found = uses.entry(source.clone()).or_insert_with(|| Use {
            container: container.name.clone(),
            runs_once,
            source,
            keys: Some(BTreeMap::new()),
            optional: true,
            required: Vec::new(),
            way: Way::Env,
            definitions: Arc::clone(&definitions),
        });
        found.optional &= reference.optional;
        let Some(key) = &reference.key else {
            found.keys = None;
            continue;
        };
        if let Some(keys) = &mut found.keys {
            keys.insert(key.clone(), key.clone());
        }
        if !reference.optional {
            found.required.push(key.clone());
        }
    }
    uses.into_values().collect()
}

fn volume_uses(container: &Container, runs_once: bool, mount: &VolumeMount, volume: &Volume) -> Vec<Use> {
    let definitions = Arc::new(Definitions::of_files(container, mount, volume));
    let mounted =
        Mounted { volume: volume.name.clone(), sub_path: !mount.is_whole_volume(), shared: volume.parts().len() > 1 };
    let uses = volume.references().map(|(source, reference)| Use {
        container: container.name.clone(),
        runs_once,
        source,
        keys: visible_keys(reference, &clean_path(&mount.sub_path)),
        optional: reference.optional,
        required: reference.items.iter().filter(|_| !reference.optional).map(|item| item.key.clone()).collect(),
        way: Way::Volume(mounted.clone()),
        definitions: Arc::clone(&definitions),
    });
    uses.collect()
}

/// The keys that lie at or below `sub_path`, each with its file. `None` is every key.
fn visible_keys(reference: &Reference, sub_path: &str) -> Option<BTreeMap<String, String>> {
    if reference.items.is_empty() {
        return (!sub_path.is_empty()).then(|| [(sub_path.to_owned(), sub_path.to_owned())].into());
    }
    let files = reference.items.iter().map(|item| (item.key.clone(), item.file()));
    Some(files.filter(|(_, file)| Path::new(file).starts_with(sub_path)).collect())
}

/// A long-running container that mounts the volume which holds a watched path. It may mount it anywhere.
#[derive(Clone, Debug, PartialEq)]
pub struct PathMount {
    pub path: Source,
    pub container: String,
    /// Then it surely reads the files. Otherwise it may be the agent that writes them.
    pub read_only: bool,
}

pub fn mounts_of(path: &Source, spec: &PodSpec) -> Vec<PathMount> {
    let Some((_, holder)) = spec.mount_holding(&path.name) else { return Vec::new() };
    let mut found = Vec::new();
    for container in spec.long_running_containers() {
        let mounts: Vec<&VolumeMount> = container.volume_mounts.iter().filter(|mount| mount.overlaps(holder)).collect();
        if !mounts.is_empty() {
            let read_only = mounts.iter().all(|mount| mount.read_only);
            found.push(PathMount { path: path.clone(), container: container.name.clone(), read_only });
        }
    }
    found
}

/// All that defines a container's variables, or the files of one of its mounts. Later definitions win.
#[derive(Debug, Default, PartialEq)]
pub struct Definitions(Vec<Definition>);

#[derive(Debug, PartialEq)]
enum Definition {
    /// Each key of the source, under its own name with a prefix.
    AllKeys { source: Source, prefix: String },
    /// One key of the source. If it is optional and missing, an earlier definition stays.
    OneKey { name: String, source: Source, key: String, optional: bool },
    /// Something that no source changes. A variable's text can refer to earlier variables as `$(NAME)`.
    Fixed { name: String, text: String },
}

impl Definitions {
    /// The kubelet applies `envFrom` first, then `env`.
    pub fn of_variables(container: &Container) -> Self {
        let mut definitions = Vec::new();
        for from in &container.env_from {
            if let Some((source, _)) = from.reference() {
                definitions.push(Definition::AllKeys { source, prefix: from.prefix.clone() });
            }
        }
        for variable in &container.env {
            // The kubelet skips an optional key that its file lacks, and reroll cannot see the file.
            let file_key = variable.value_from.as_ref().and_then(|from| from.file_key_ref.as_ref());
            if file_key.is_some_and(|key| key.optional) {
                continue;
            }
            let name = variable.name.clone();
            definitions.push(match variable.reference() {
                Some((source, Reference { key, optional, .. })) => {
                    Definition::OneKey { name, source, key: key.clone().unwrap_or_default(), optional: *optional }
                }
                None => Definition::Fixed { name, text: variable.value.clone() },
            });
        }
        Self(definitions)
    }

    /// The sources of a projection are written in order, and another mount can lie on top of a file.
    pub fn of_files(container: &Container, mount: &VolumeMount, volume: &Volume) -> Self {
        let mut definitions = Vec::new();
        for (source, reference) in volume.references() {
            if reference.items.is_empty() {
                definitions.push(Definition::AllKeys { source: source.clone(), prefix: String::new() });
            }
            for item in &reference.items {
                let (source, key) = (source.clone(), item.key.clone());
                definitions.push(Definition::OneKey { name: item.file(), source, key, optional: reference.optional });
            }
        }
        if mount.is_whole_volume() {
            let folder = format!("{}/", mount.mount_path.trim_end_matches('/'));
            for covered in container.volume_mounts.iter().filter_map(|other| other.mount_path.strip_prefix(&folder)) {
                definitions.push(Definition::Fixed { name: covered.to_owned(), text: String::new() });
            }
        }
        Self(definitions)
    }

    /// Whether every name under which the key arrives is overridden. `has` tells whether a source surely has a key.
    pub fn hide(&self, source: &Source, key: &str, has: &dyn Fn(&Source, &str) -> bool) -> bool {
        self.0.iter().enumerate().all(|(index, definition)| match definition.name_of(source, key) {
            Some(name) => is_overridden(&name, &self.0[index + 1..], has),
            None => true,
        })
    }
}

fn is_overridden(name: &str, later: &[Definition], has: &dyn Fn(&Source, &str) -> bool) -> bool {
    let reference = format!("$({name})");
    for definition in later {
        if matches!(definition, Definition::Fixed { text, .. } if text.contains(&reference)) {
            return false;
        }
        if definition.defines(name, has) {
            return true;
        }
    }
    false
}

impl Definition {
    /// The name that this definition gives the key, if it takes that key.
    fn name_of(&self, wanted_source: &Source, wanted_key: &str) -> Option<String> {
        match self {
            Self::AllKeys { source, prefix } if source == wanted_source => Some(format!("{prefix}{wanted_key}")),
            Self::OneKey { name, source, key, .. } if source == wanted_source && key == wanted_key => {
                Some(name.clone())
            }
            _ => None,
        }
    }

    fn defines(&self, wanted: &str, has: &dyn Fn(&Source, &str) -> bool) -> bool {
        match self {
            Self::AllKeys { source, prefix } => wanted.strip_prefix(prefix).is_some_and(|key| has(source, key)),
            Self::OneKey { name, source, key, optional } => name == wanted && (!optional || has(source, key)),
            Self::Fixed { name, .. } => name == wanted,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The ConfigMap `later` has the keys `a` and `x_b`.
    fn hidden(definitions: &Definitions) -> Vec<&'static str> {
        let has = |source: &Source, key: &str| source.name == "later" && ["a", "x_b"].contains(&key);
        ["a", "b"].into_iter().filter(|key| definitions.hide(&Source::config_map("first"), key, &has)).collect()
    }

    fn hidden_variables(env_from: &[(&str, &str)], env: &Value) -> Vec<&'static str> {
        let from = env_from.iter().map(|(name, prefix)| json!({"prefix": prefix, "configMapRef": {"name": name}}));
        let container = json!({"envFrom": from.collect::<Vec<_>>(), "env": env});
        hidden(&Definitions::of_variables(&serde_json::from_value(container).unwrap()))
    }

    #[test]
    fn only_a_later_env_from_with_the_same_variable_hides_a_key() {
        assert_eq!(hidden_variables(&[("first", ""), ("later", "")], &json!([])), ["a"]);
        assert_eq!(hidden_variables(&[("first", "x_"), ("later", "")], &json!([])), ["b"]);
        assert!(hidden_variables(&[("later", ""), ("first", "")], &json!([])).is_empty());
        assert!(hidden_variables(&[("first", ""), ("later", ""), ("first", "y_")], &json!([])).is_empty());
    }

    #[test]
    fn a_variable_hides_a_key_unless_it_may_be_missing_or_the_key_is_read_before() {
        let hidden = |env| hidden_variables(&[("first", "")], &env);
        assert_eq!(hidden(json!([{"name": "b", "value": "1"}, {"name": "c", "value": "$(b)"}])), ["b"]);
        assert!(hidden(json!([{"name": "b", "value": "$(b)-suffix"}])).is_empty());
        let optional = |name, key| json!({"name": name, "valueFrom": {"configMapKeyRef": {"name": "later", "key": key, "optional": true}}});
        assert_eq!(hidden(json!([optional("a", "missing"), optional("b", "a")])), ["b"]);
    }

    #[test]
    fn a_later_projection_or_a_mount_on_top_hides_a_file() {
        let hidden_files = |parts: Value, other_mount: &str| {
            let container = json!({"volumeMounts": [{"mountPath": "/config/"}, {"mountPath": other_mount}]});
            let container: Container = serde_json::from_value(container).unwrap();
            let volume = serde_json::from_value(json!({"projected": {"sources": parts}})).unwrap();
            hidden(&Definitions::of_files(&container, &container.volume_mounts[0], &volume))
        };
        let [first, later] = ["first", "later"].map(|name| json!({"configMap": {"name": name}}));
        assert_eq!(hidden_files(json!([first, later]), "/other/b"), ["a"]);
        assert_eq!(hidden_files(json!([later, first]), "/config/b"), ["b"]);
    }
}
