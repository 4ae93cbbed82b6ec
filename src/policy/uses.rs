//! What a pod spec consumes: which container gets which keys, and by which way.

use std::collections::BTreeMap;

use crate::model::{
    objects::pod::{Container, PodSpec, Reference, SIDECAR, Volume, VolumeMount},
    snapshot::Snapshot,
    source::Source,
};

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
    pub frozen: bool,
    /// Whether the volume is a projection, in which other sources may own some files.
    pub shared: bool,
}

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
        let variables = container.env.iter().filter_map(|variable| variable.value_from.as_ref());
        let single = variables.flat_map(|from| sources(from.config_map_key_ref.as_ref(), from.secret_key_ref.as_ref()));
        let whole =
            container.env_from.iter().flat_map(|from| sources(from.config_map_ref.as_ref(), from.secret_ref.as_ref()));
        for (source, reference) in single.chain(whole) {
            merge(&mut uses, env_use(container, runs_once, source, reference));
        }
        // The API server adds the token volume to every pod. It is no config of the application's.
        for mount in container.volume_mounts.iter().filter(|mount| !mount.name.starts_with("kube-api-access-")) {
            let volumes = spec.volumes.iter().filter(|volume| volume.name == mount.name);
            uses.extend(volumes.flat_map(|volume| volume_uses(container, runs_once, mount, volume)));
        }
    }
    uses
}

fn sources<'a>(
    config_map: Option<&'a Reference>,
    secret: Option<&'a Reference>,
) -> impl Iterator<Item = (Source, &'a Reference)> {
    let config_map = config_map.map(|reference| (Source::config_map(&reference.name), reference));
    let secret = secret.map(|reference| (Source::secret(&reference.name), reference));
    config_map.into_iter().chain(secret).filter(|(source, _)| !source.name.is_empty())
}

fn env_use(container: &Container, runs_once: bool, source: Source, reference: &Reference) -> Use {
    Use {
        container: container.name.clone(),
        runs_once,
        source,
        keys: reference.key.as_ref().map(|key| [(key.clone(), key.clone())].into()),
        optional: reference.optional,
        required: reference.key.iter().filter(|_| !reference.optional).cloned().collect(),
        way: Way::Env,
    }
}

/// Folds the variables that one container takes from one source into one use.
fn merge(uses: &mut Vec<Use>, new: Use) {
    match uses.iter_mut().find(|old| old.way == new.way && old.container == new.container && old.source == new.source) {
        Some(old) => {
            old.optional &= new.optional;
            old.required.extend(new.required);
            match (&mut old.keys, new.keys) {
                (Some(keys), Some(more)) => keys.extend(more),
                (keys, _) => *keys = None,
            }
        }
        None => uses.push(new),
    }
}

fn volume_uses(container: &Container, runs_once: bool, mount: &VolumeMount, volume: &Volume) -> Vec<Use> {
    let parts = volume.projected.as_ref().map_or(std::slice::from_ref(volume), |projected| &projected.sources);
    let way =
        Way::Volume(Mounted { volume: volume.name.clone(), frozen: !mount.is_whole_volume(), shared: parts.len() > 1 });
    let references = parts.iter().flat_map(|part| sources(part.config_map.as_ref(), part.secret.as_ref()));
    let uses = references.map(|(source, reference)| Use {
        container: container.name.clone(),
        runs_once,
        source,
        keys: visible_keys(reference, &clean(&mount.sub_path)),
        optional: reference.optional,
        required: reference.items.iter().filter(|_| !reference.optional).map(|item| item.key.clone()).collect(),
        way: way.clone(),
    });
    uses.collect()
}

fn visible_keys(reference: &Reference, sub_path: &str) -> Option<BTreeMap<String, String>> {
    if reference.items.is_empty() {
        return (!sub_path.is_empty()).then(|| [(sub_path.to_owned(), sub_path.to_owned())].into());
    }
    let files = reference.items.iter().map(|item| (item.key.clone(), clean(&item.path)));
    Some(files.filter(|(_, file)| std::path::Path::new(file).starts_with(sub_path)).collect())
}

fn clean(path: &str) -> String {
    path.split('/').filter(|part| !part.is_empty() && *part != ".").collect::<Vec<_>>().join("/")
}
