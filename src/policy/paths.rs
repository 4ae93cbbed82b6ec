//! Which containers can see a watched path.

use crate::model::{
    objects::pod::{PodSpec, VolumeMount},
    source::Source,
};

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
