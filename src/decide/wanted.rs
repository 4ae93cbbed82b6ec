//! What must be observed under the policy in force, and whether it all has been.

use super::{
    World,
    input::{Subject, Wanted, WantedFiles, WantedObject},
};
use crate::{
    model::objects::pod::Pod,
    policy::{Policy, keys::Keys, watched::Watched},
};

impl World {
    pub fn wanted(&self) -> Wanted {
        let mut wanted = Wanted::default();
        let Some(in_force) = &self.in_force else { return wanted };
        let policy = &in_force.policy;
        for (source, watched) in &policy.sources {
            if source.is_path() {
                wanted.files.push(WantedFiles { path: source.name.clone(), volume: None, watched: watched.clone() });
            } else {
                let lint = policy.gate.as_ref().is_some_and(|gate| gate.source == *source);
                wanted.objects.insert(source.clone(), WantedObject { yaml: watched.yaml.clone(), lint });
            }
        }
        for (volume, path) in self.pod.iter().flat_map(|pod| own_mounts(pod, policy)) {
            wanted.files.push(WantedFiles {
                path: path.to_owned(),
                volume: Some(volume.to_owned()),
                watched: Watched { yaml: yaml_files(policy, volume), ..Watched::everything() },
            });
        }
        for pattern in &policy.patterns {
            wanted.patterns.entry(pattern.kind).or_default().push(pattern.clone());
        }
        wanted
    }

    /// Whether every source and volume has been read, or has failed to be.
    pub(super) fn is_settled(&self, pod: &Pod, policy: &Policy) -> bool {
        let failed = |subject| self.troubles.contains_key(&subject);
        policy.sources.keys().all(|source| self.live.contains_key(source) || failed(Subject::Source(source.clone())))
            && own_mounts(pod, policy)
                .all(|(volume, _)| self.readable_volumes.contains(volume) || failed(Subject::Volume(volume.into())))
    }
}

/// The watched volumes that the sidecar has mounted whole, with their paths.
fn own_mounts<'a>(pod: &'a Pod, policy: &'a Policy) -> impl Iterator<Item = (&'a str, &'a str)> {
    policy.volumes().into_iter().filter_map(|volume| {
        let mount =
            pod.spec.sidecar()?.volume_mounts.iter().find(|mount| mount.name == volume && mount.is_whole_volume())?;
        Some((volume, mount.mount_path.as_str()))
    })
}

fn yaml_files(policy: &Policy, volume: &str) -> Keys {
    let mut files = Keys::default();
    for by in policy.uses.iter().filter(|by| by.mounted().is_some_and(|mounted| mounted.volume == volume)) {
        let Some(watched) = policy.sources.get(&by.source) else { continue };
        match &by.keys {
            Some(keys) => files.extend(keys.iter().filter(|(key, _)| watched.yaml.matches(key)).map(|(_, file)| file)),
            None => files.extend(watched.yaml.patterns()),
        }
    }
    files
}
