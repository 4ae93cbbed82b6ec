//! What a pod spec consumes: which container gets which keys, and by which way.

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use super::overrides::Definitions;
use crate::model::{
    objects::pod::{Container, PodSpec, Reference, SIDECAR, Volume, VolumeMount, clean_path},
    snapshot::Snapshot,
    source::Source,
};

/// How the name of the token volume begins. The API server adds it to every pod, and it is not the application's config.
pub const TOKEN_VOLUME: &str = "kube-api-access-";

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
