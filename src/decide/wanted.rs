//! What must be observed under the policy in force, and whether it all has been.

use super::{
    input::{Wanted, WantedFiles, WantedObject, WatchSubject},
    sources::KnownSources,
    surroundings::OwnerChain,
};
use crate::{
    model::objects::pod::Pod,
    policy::{Policy, keys::Keys, watched::Watched},
};

/// `policy` is `None` until the settings have been read.
pub fn wanted(owner_chain: &OwnerChain, policy: Option<&Policy>) -> Wanted {
    let mut wanted = Wanted {
        origin: owner_chain.wanted_origin(),
        workload: owner_chain.wanted_workload().cloned(),
        ..Wanted::default()
    };
    let Some(policy) = policy else { return wanted };
    for (source, watched) in &policy.sources {
        if source.is_path() {
            wanted.files.push(WantedFiles { path: source.name.clone(), volume: None, watched: watched.clone() });
        } else {
            let lint = policy.gate.as_ref().and_then(|gate| gate.get(source)).and_then(|gated| gated.stock.clone());
            let (referring, label) = (policy.referring_keys(source), policy.required_label(source).cloned());
            let (yaml, validated) = (watched.yaml.clone(), watched.validated.clone());
            wanted.objects.insert(source.clone(), WantedObject { yaml, validated, referring, label, lint });
        }
    }
    for pattern in &policy.patterns {
        wanted.patterns.entry(pattern.kind).or_default().push(pattern.clone());
    }
    if let Some(pod) = &owner_chain.pod {
        for (volume, path) in sidecar_mounts(pod, policy) {
            wanted.files.push(WantedFiles {
                path: path.to_owned(),
                volume: Some(volume.to_owned()),
                watched: Watched { yaml: yaml_files(policy, volume), ..Watched::everything() },
            });
        }
        let has_started = |container: &str| pod.starts().any(|(name, _)| name == container);
        wanted.preparations = policy.watched_uses().any(|found| !has_started(&found.container));
    }
    wanted
}

/// Whether every source and volume has been read, or has failed to be.
pub fn is_all_read(owner_chain: &OwnerChain, sources: &KnownSources, pod: &Pod, policy: &Policy) -> bool {
    let volume_is_read = |volume: &str| {
        owner_chain.readable_volumes.contains(volume)
            || owner_chain.watch_health.trouble(&WatchSubject::Volume(volume.to_owned())).is_some()
    };
    policy.sources.keys().all(|source| sources.get(source).is_some() || sources.has_trouble(source))
        && sidecar_mounts(pod, policy).all(|(volume, _)| volume_is_read(volume))
}

/// The watched volumes that the sidecar has mounted whole, with their paths.
fn sidecar_mounts<'a>(pod: &'a Pod, policy: &'a Policy) -> impl Iterator<Item = (&'a str, &'a str)> {
    policy.volumes().into_iter().filter_map(|volume| {
        let mut mounts = pod.spec.sidecar()?.volume_mounts.iter();
        let mount = mounts.find(|mount| mount.name == volume && mount.is_whole_volume())?;
        Some((volume, mount.mount_path.as_str()))
    })
}

/// The files of a volume that hold keys which are compared as YAML.
fn yaml_files(policy: &Policy, volume: &str) -> Keys {
    let mut files = Keys::default();
    for found in policy.uses.iter().filter(|found| found.mounted().is_some_and(|mounted| mounted.volume == volume)) {
        let Some(watched) = policy.sources.get(&found.source) else { continue };
        match &found.keys {
            Some(keys) => files.extend(keys.iter().filter(|(key, _)| watched.yaml.matches(key)).map(|(_, file)| file)),
            None => files.extend(watched.yaml.patterns()),
        }
    }
    files
}
