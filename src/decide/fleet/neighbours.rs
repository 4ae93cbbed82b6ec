//! What only the controller sees of other tools: Helm's releases, and the rotations of the Secrets Store CSI driver.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Deserialize;

use super::cached_pod::CachedPod;
use crate::{
    decide::sources::Rotation,
    model::{
        clock::Time,
        digest::{Digest, Hasher},
        meta::{ManagedFieldsEntry, Owner},
        source::{Source, SourceKind},
    },
};

/// The Helm releases of one namespace, as the labels of their Secrets show them. A hook does not say whose it is.
#[derive(Default)]
pub struct HelmReleases {
    /// By the name of the release.
    pending: BTreeMap<String, PendingRevision>,
    last_success: Option<Time>,
    listing: Listing,
}

/// The watch shows only changes. What came before it is listed once a change waits for a release.
#[derive(Default, PartialEq)]
enum Listing {
    #[default]
    Due,
    UnderWay,
    Done,
}

/// The Secret in which Helm keeps one revision of a release.
pub const HELM_SECRET: &str = "sh.helm.release.v1.";

#[derive(Deserialize)]
pub struct ReleaseSecret {
    metadata: ReleaseMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReleaseMeta {
    name: String,
    labels: BTreeMap<String, String>,
    managed_fields: Vec<ManagedFieldsEntry>,
}

struct PendingRevision {
    secret: String,
    since: Time,
    /// It brings the old code back, and leaves the hooks of the failed upgrade in place. So its end is no success.
    is_a_rollback: bool,
}

/// A Helm that is killed leaves its revision pending for good.
const LONGEST_RELEASE: Duration = Duration::from_mins(30);

impl HelmReleases {
    /// `status` is empty if the Secret was deleted. Its name is the release's, and then `.v` and the revision.
    pub fn observe(&mut self, secret: &str, status: &str, now: Time) {
        let (release, _) = release_and_revision(secret);
        if self.listing == Listing::UnderWay {
            self.listing = Listing::Due;
        }
        self.pending.retain(|_, revision| now < revision.since + LONGEST_RELEASE);
        if status.starts_with("pending-") {
            let is_a_rollback = status == "pending-rollback";
            self.pending
                .insert(release.to_owned(), PendingRevision { secret: secret.to_owned(), since: now, is_a_rollback });
        } else if let Some(revision) = self.pending.get(release).filter(|revision| revision.secret == secret) {
            self.last_success = (status == "deployed" && !revision.is_a_rollback).then_some(now);
            self.pending.remove(release);
        }
    }

    /// Returns whether the caller should list the Secrets, and pass them to [`Self::catch_up`].
    pub fn begin_to_list(&mut self) -> bool {
        let is_due = self.listing == Listing::Due;
        if is_due {
            self.listing = Listing::UnderWay;
        }
        is_due
    }

    /// Starts again from a list, unless the watch has shown something newer meanwhile.
    pub fn catch_up(&mut self, secrets: &[ReleaseSecret], now: Time) {
        if self.listing != Listing::UnderWay {
            return;
        }
        let status = |secret: &ReleaseSecret| secret.metadata.labels.get("status").cloned().unwrap_or_default();
        // Helm 4 carries the label `modifiedAt` over from the revision before.
        let written = |secret: &ReleaseSecret| {
            secret.metadata.managed_fields.iter().filter_map(|write| write.time).max().unwrap_or_default().min(now)
        };
        let revisions: BTreeMap<_, _> =
            secrets.iter().map(|it| (release_and_revision(&it.metadata.name), it)).collect();
        let latest: BTreeMap<_, _> =
            revisions.iter().map(|((release, number), it)| (*release, (*number, *it))).collect();
        let mut latest = Vec::from_iter(latest);
        latest.sort_by_key(|(_, (_, secret))| written(secret));
        *self = Self { listing: Listing::Done, ..Self::default() };
        for (release, (number, secret)) in latest {
            // The labels do not tell a rollback from a second try.
            let before = revisions.get(&(release, number.saturating_sub(1)));
            let may_be_a_rollback = before.is_some_and(|before| status(before) == "failed");
            let begun = if may_be_a_rollback { "pending-rollback" } else { "pending-upgrade" };
            self.observe(&secret.metadata.name, begun, written(secret));
            self.observe(&secret.metadata.name, &status(secret), written(secret));
        }
        self.pending.retain(|_, revision| now < revision.since + LONGEST_RELEASE);
    }

    /// When the last one succeeded, unless another is under way.
    pub fn released(&self) -> Option<Time> {
        self.last_success.filter(|_| self.pending.is_empty())
    }
}

fn release_and_revision(secret: &str) -> (&str, u64) {
    secret.rsplit_once(".v").map_or((secret, 0), |(release, number)| (release, number.parse().unwrap_or_default()))
}

/// A `SecretProviderClassPodStatus`. The driver creates it when it mounts a pod's volume, and writes it at each rotation.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoreStatus {
    pub metadata: StoreStatusMeta,
    status: MountedStore,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoreStatusMeta {
    pub name: String,
    pub namespace: String,
    uid: String,
    generation: i64,
    owner_references: Vec<Owner>,
    managed_fields: Vec<ManagedFieldsEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MountedStore {
    pod_name: String,
    secret_provider_class_name: String,
    objects: Vec<MountedObject>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MountedObject {
    id: String,
    version: String,
}

/// The statuses of one namespace that have been written since their creation.
#[derive(Default)]
pub struct Rotations {
    /// By the name of the pod, and then of the status.
    by_pod: BTreeMap<String, BTreeMap<Arc<str>, Rotated>>,
}

struct Rotated {
    uid: Arc<str>,
    /// Of the pod, unless the status is owned by something else.
    pod_uid: Option<String>,
    class: Source,
    versions: Digest,
    time: Time,
}

impl Rotations {
    pub fn is_empty(&self) -> bool {
        self.by_pod.is_empty()
    }

    /// Returns the name of the pod, if that is a rotation.
    ///
    /// The resource has no status subresource, so its generation counts the changes of its status.
    pub fn observe(&mut self, StoreStatus { metadata, status }: StoreStatus) -> Option<String> {
        let time =
            metadata.managed_fields.iter().filter_map(|write| write.time).max().filter(|_| metadata.generation > 1)?;
        let mut versions = Hasher::default();
        for MountedObject { id, version } in &status.objects {
            versions.add(id).add(version);
        }
        let rotated = Rotated {
            uid: metadata.uid.into(),
            pod_uid: metadata.owner_references.into_iter().find(|owner| owner.kind == "Pod").map(|owner| owner.uid),
            class: Source::new(SourceKind::SecretProviderClass, status.secret_provider_class_name),
            versions: versions.finish(),
            time,
        };
        self.by_pod.entry(status.pod_name.clone()).or_default().insert(metadata.name.into(), rotated);
        Some(status.pod_name)
    }

    pub fn forget(&mut self, name: &str) {
        self.by_pod.retain(|_, statuses| statuses.remove(name).is_none() || !statuses.is_empty());
    }

    /// The name and the UID of each status.
    pub fn objects(&self) -> Vec<(Arc<str>, Arc<str>)> {
        self.by_pod.values().flatten().map(|(name, rotated)| (Arc::clone(name), Arc::clone(&rotated.uid))).collect()
    }

    /// Those that came after a container of the pod had started. `served_since` is when reroll began to follow them.
    ///
    /// A pod of a StatefulSet can take over its predecessor's status, but that happens before it starts.
    pub fn of(&self, cached: &CachedPod, served_since: Option<Time>) -> Vec<Rotation> {
        let Some(statuses) = self.by_pod.get(&*cached.name) else { return Vec::new() };
        let pod = cached.pod("");
        let started = pod.starts().filter(|(name, _)| !pod.spec.runs_once(name)).map(|(_, started)| started).min();
        let its_own = statuses.values().filter(|it| it.pod_uid.as_ref().is_none_or(|uid| *uid == cached.uid));
        let later = its_own.filter(|it| started.is_some_and(|started| it.time > started));
        let unserved = |time: Time| served_since.is_some_and(|since| time < since.whole_second()).then_some(time);
        later.map(|it| Rotation { class: it.class.clone(), digest: it.versions, unserved: unserved(it.time) }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_is_released_once_no_release_is_under_way_and_the_last_has_succeeded() {
        let is_released = |events: &[(&str, &str)]| {
            let mut releases = HelmReleases::default();
            for (minute, (secret, status)) in (0..).zip(events) {
                releases.observe(secret, status, Time::EPOCH + Duration::from_mins(minute * 10));
            }
            releases.released().is_some()
        };
        let (begun, done) = (("a.v2", "pending-upgrade"), ("a.v2", "deployed"));
        assert!(is_released(&[begun, ("a.v1", "superseded"), done]));
        assert!(!is_released(&[begun, ("a.v1", "")]));
        assert!(!is_released(&[begun, ("a.v2", "failed")]));
        assert!(!is_released(&[("b.v7", "pending-upgrade"), begun, done]));
        assert!(!is_released(&[begun, ("a.v2", "failed"), ("a.v3", "pending-rollback"), ("a.v3", "deployed")]));
        // These were killed.
        assert!(is_released(&[("a.v1", "pending-upgrade"), begun, done]));
        assert!(is_released(&[("b.v7", "pending-upgrade"), begun, ("a.v1", "superseded"), done]));
    }

    #[test]
    fn a_new_leader_learns_from_a_list_how_the_last_release_stands() {
        let now = Time::EPOCH + Duration::from_mins(1);
        let listed = |statuses: &[&str]| {
            let secret = |(number, status): (u64, &&str)| ReleaseSecret {
                metadata: ReleaseMeta {
                    name: format!("a.v{number}"),
                    labels: [("status".into(), (*status).into()), ("modifiedAt".into(), "1".into())].into(),
                    managed_fields: vec![ManagedFieldsEntry { time: Some(Time::EPOCH + Duration::from_secs(number)) }],
                },
            };
            let mut releases = HelmReleases::default();
            assert!(releases.begin_to_list());
            releases.catch_up(&(9..).zip(statuses).map(secret).collect::<Vec<_>>(), now);
            assert!(!releases.begin_to_list());
            releases
        };
        assert_eq!(listed(&["superseded", "deployed"]).released(), Some(Time::EPOCH + Duration::from_secs(10)));
        assert_eq!(listed(&["deployed", "failed"]).released(), None);
        assert_eq!(listed(&["superseded", "failed", "deployed"]).released(), None);
        let mut under_way = listed(&["deployed", "pending-upgrade"]);
        assert_eq!(under_way.released(), None);
        under_way.observe("a.v10", "deployed", now);
        assert_eq!(under_way.released(), Some(now));
    }
}
