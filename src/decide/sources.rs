//! The watched sources: their latest state, what must be observed for them, and which watches work.

use std::{collections::BTreeMap, time::Duration};

use super::{
    input::{ObservedSource, Trouble, Wanted, WantedFiles, WantedObject, WatchSubject},
    owner_chain::OwnerChain,
    preflight::DependencyPod,
    rollback::PinFacts,
    work::Authors,
};
use crate::{
    model::{
        clock::Time,
        digest::{Digest, Hasher},
        finding::Finding,
        pod::Pod,
        snapshot::Snapshot,
        source::Source,
        stamp::checksum,
    },
    policy::{Policy, keys::Keys, watched::Watched},
};

const LONG_GONE: Duration = Duration::from_mins(1);

/// The latest state of each source that can be read, and the state of its watch.
#[derive(Default)]
pub struct KnownSources {
    /// Boxed, since even a map of one has room for eleven, and the controller has one for each workload at work.
    live: BTreeMap<Source, Box<ObservedSource>>,
    /// Since when each source is known not to exist.
    absent_since: BTreeMap<Source, Time>,
    pub watch_health: WatchHealth,
    /// The pods of the policy's dependency, from when they are listed until they no longer matter.
    pub dependency_pods: Option<Vec<DependencyPod>>,
    /// When the last Helm release in the namespace succeeded, if none is under way. Only the controller sees that.
    pub released: Option<Time>,
    /// The secret stores that have rotated the pod's files since its start. Only the controller sees those, too.
    pub rotations: Vec<Rotation>,
    /// What the pins of the pod's workload mean for its rollouts.
    pub pins: PinFacts,
}

/// A CSI driver has written new versions of a `SecretProviderClass` into one pod's volume.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rotation {
    pub class: Source,
    /// Of the versions.
    pub digest: Digest,
    /// Set to its time if that was before reroll followed the workload's secret stores.
    pub unserved: Option<Time>,
}

/// The relevant keys of one policy, as they are live.
pub struct LiveDigests {
    /// The value for `reroll/checksum`.
    pub checksum: String,
    /// Unlike the checksum it covers paths, and it must be keyed before it is stored.
    pub fingerprint: Digest,
}

impl KnownSources {
    pub fn get(&self, source: &Source) -> Option<&ObservedSource> {
        self.live.get(source).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Source, &ObservedSource)> {
        self.live.iter().map(|(source, live)| (source, &**live))
    }

    pub fn authors(&self) -> Authors {
        self.live.iter().map(|(source, live)| (source.clone(), live.writers.clone())).collect()
    }

    pub fn observe(&mut self, source: Source, live: ObservedSource, now: Time) {
        self.watch_health.hear(WatchSubject::Source(source.clone()), now);
        if live.sighting.keys.is_some() {
            self.absent_since.remove(&source);
        } else {
            self.absent_since.entry(source.clone()).or_insert(now);
        }
        self.live.insert(source, Box::new(live));
    }

    /// Notes that a list of names showed the source, whatever its own watch last said.
    pub fn note_existence(&mut self, source: &Source) {
        self.absent_since.remove(source);
    }

    pub fn fail(&mut self, subject: WatchSubject, trouble: Trouble) {
        if let (WatchSubject::Source(source), Trouble::Denied(_) | Trouble::Unreadable(_)) = (&subject, &trouble) {
            self.live.remove(source);
        }
        self.watch_health.fail(subject, trouble);
    }

    /// Keeps the findings only if they are about the version that is live.
    pub fn note_findings(&mut self, source: &Source, version: &str, findings: Vec<Finding>) {
        if let Some(live) = self.live.get_mut(source).filter(|live| live.sighting.version == version) {
            live.findings = Some(findings);
        }
    }

    /// Forgets all that `policy` does not watch.
    pub fn keep_only(&mut self, policy: &Policy) {
        self.live.retain(|source, _| policy.sources.contains_key(source));
        self.absent_since.retain(|source, _| policy.sources.contains_key(source));
        self.watch_health.retain(|subject| match subject {
            WatchSubject::Source(source) => policy.sources.contains_key(source),
            WatchSubject::Names(kind) => policy.patterns.iter().any(|pattern| pattern.kind == *kind),
            WatchSubject::Dependency => policy.dependency.is_some(),
            _ => false,
        });
    }

    pub fn observe_dependency(&mut self, pods: Option<Vec<DependencyPod>>) {
        self.watch_health.recover(&WatchSubject::Dependency);
        self.dependency_pods = pods;
    }

    pub fn has_trouble(&self, source: &Source) -> bool {
        self.watch_health.trouble(&WatchSubject::Source(source.clone())).is_some()
    }

    /// Whether reading it failed in a way that does not pass by itself.
    pub fn is_refused(&self, source: &Source) -> bool {
        let trouble = self.watch_health.trouble(&WatchSubject::Source(source.clone()));
        matches!(trouble, Some(Trouble::Denied(_) | Trouble::Unreadable(_)))
    }

    /// Whether its latest state is known, and is sure to be the live one.
    pub fn is_up_to_date(&self, source: &Source, now: Time) -> bool {
        self.live.contains_key(source) && !self.watch_health.is_out_of_touch(&WatchSubject::Source(source.clone()), now)
    }

    /// When a release made the source as its hook, unless the release is known to be over. A pod that came later has
    /// the release's code, so an edit of the hook need not wait for its sake.
    pub fn release_began(&self, source: &Source, pod: &Pod) -> Option<Time> {
        let sighting = &self.live.get(source).filter(|live| live.is_a_hook)?.sighting;
        let is_as_created = |created: Time| sighting.edited <= Some(created + Duration::from_secs(1));
        let began = sighting.created.filter(|created| pod.created() < *created || is_as_created(*created));
        began.filter(|began| self.released < Some(*began))
    }

    pub fn is_long_gone(&self, source: &Source, now: Time) -> bool {
        self.absent_since.get(source).is_some_and(|since| now >= *since + LONG_GONE)
    }

    pub fn digest(&self, policy: &Policy) -> LiveDigests {
        let (mut shares, mut fingerprint) = (Vec::new(), Hasher::default());
        for (source, watched) in policy.sources.iter().filter(|(_, watched)| !watched.is_only_checked()) {
            let Some(live) = self.live.get(source) else { continue };
            let Some(keys) = &live.sighting.keys else { continue };
            let digest = keys.digest(|key| watched.is_relevant(key, live.marks) || watched.is_referred_to(key));
            fingerprint.add(source.to_string()).add(digest);
            // The program writes these itself, so they stay out of the checksum. Their loss is an edit all the same.
            for generated in &watched.generated {
                let is_set = keys.get(&generated.key).is_some_and(|entry| entry.bytes != Digest::of(""));
                fingerprint.add([u8::from(is_set)]);
            }
            shares.push((source, live.uid.as_str(), digest));
        }
        for rotation in &self.rotations {
            fingerprint.add(rotation.digest);
        }
        // The checksums that are on workloads already have this share, and must stay the same.
        if let Some(main) = policy.main_source.as_ref().filter(|main| !policy.watches_keys_of(main)) {
            shares.push((main, "", Snapshot::default().digest(|_| false)));
            shares.sort_by_key(|(source, ..)| *source);
        }
        LiveDigests { checksum: checksum(shares), fingerprint: fingerprint.finish() }
    }
}

/// What must be observed under the policy in force. `policy` is `None` until the settings have been read.
pub fn wanted(owner_chain: &OwnerChain, policy: Option<&Policy>) -> Wanted {
    let mut wanted = Wanted {
        origin: owner_chain.wanted_origin(),
        workload: owner_chain.wanted_workload().cloned(),
        ..Wanted::default()
    };
    let Some(policy) = policy else { return wanted };
    for (source, watched) in &policy.sources {
        if source.is_path() {
            wanted.files.push(WantedFiles {
                path: source.name.clone(),
                volume: None,
                watched: Watched::clone(watched),
            });
        } else {
            wanted.objects.insert(source.clone(), WantedObject::of(source, policy));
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
        wanted.preparations = policy.watched_uses().any(|found| !pod.has_started(&found.container));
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

/// How long a list counts as up to date when the watch after it fails. No replica waits longer for its turn.
const FRESH: Duration = Duration::from_secs(8);

/// When each subject was last read, and what has gone wrong since.
#[derive(Default)]
pub struct WatchHealth {
    heard: BTreeMap<WatchSubject, Time>,
    troubles: BTreeMap<WatchSubject, Trouble>,
}

impl WatchHealth {
    pub fn hear(&mut self, subject: WatchSubject, now: Time) {
        self.troubles.remove(&subject);
        self.heard.insert(subject, now);
    }

    pub fn fail(&mut self, subject: WatchSubject, trouble: Trouble) {
        self.troubles.insert(subject, trouble);
    }

    pub fn recover(&mut self, subject: &WatchSubject) {
        self.troubles.remove(subject);
    }

    pub fn retain(&mut self, keep: impl Fn(&WatchSubject) -> bool) {
        self.heard.retain(|subject, _| keep(subject));
        self.troubles.retain(|subject, _| keep(subject));
    }

    pub fn trouble(&self, subject: &WatchSubject) -> Option<&Trouble> {
        self.troubles.get(subject)
    }

    pub fn troubles(&self) -> impl Iterator<Item = (&WatchSubject, &Trouble)> {
        self.troubles.iter()
    }

    /// Whether what is known of `subject` may be outdated.
    pub fn is_out_of_touch(&self, subject: &WatchSubject, now: Time) -> bool {
        match self.troubles.get(subject) {
            None => false,
            Some(Trouble::Unreachable) => self.heard.get(subject).is_none_or(|heard| now >= *heard + FRESH),
            Some(_) => true,
        }
    }
}
