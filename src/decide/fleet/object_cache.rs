//! The pods and workloads of one namespace, and who owns whom. Each change to the [`Inventory`] returns the UIDs of the
//! top owners that it concerns.
//!
//! The controller holds thousands of them, so all that no index needs is [`Packed`], and the indexes share their strings.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    cached_pod::{CachedPod, PackedPod, PodEvidence, Shape, reads},
    neighbours::{HelmReleases, Rotations},
    packed::Packed,
};
use crate::{
    decide::{
        baseline::{history::ServedSince, starts::Arrival},
        in_force::WrittenSettings,
        input::ObservedOrigin,
    },
    model::{
        clock::Time,
        digest::Digest,
        meta::{Annotations, Owner},
        pod::Condition,
        source::Source,
    },
    policy::{self, annotations, peers::HASH_ANNOTATIONS},
    workload::{Job, Origin, OriginName, RevisionKind, Workload, WorkloadKind},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectKind {
    Pod,
    Origin(RevisionKind),
    Workload(WorkloadKind),
    /// A `SecretProviderClassPodStatus`.
    StoreStatus,
    /// One that reroll has started.
    Job,
}

type SharedStr = Arc<str>;

#[derive(Default)]
pub struct Inventory {
    /// By name.
    pods: BTreeMap<SharedStr, PackedPod>,
    origins: BTreeMap<(RevisionKind, SharedStr), Box<CachedOrigin>>,
    /// By UID.
    workloads: BTreeMap<SharedStr, Arc<CachedWorkload>>,
    /// The names of the pods that each UID controls, in order. A pod with no controller stands under its own UID.
    pods_under: BTreeMap<SharedStr, Vec<SharedStr>>,
    /// Each ReplicaSet's UID, after that of its controller.
    replica_sets_under: BTreeSet<(SharedStr, SharedStr)>,
    /// The UID of each Rollout with a `workloadRef`, after the name of the Deployment that it refers to.
    referrers: BTreeSet<(SharedStr, SharedStr)>,
    /// By name.
    pub failed_jobs: BTreeMap<SharedStr, Job>,
    pub rotations: Rotations,
    pub helm_releases: HelmReleases,
}

fn paired_with<'a>(pairs: &'a BTreeSet<(SharedStr, SharedStr)>, first: &'a str) -> impl Iterator<Item = &'a SharedStr> {
    pairs
        .range((first.into(), SharedStr::default())..)
        .take_while(move |(its, _)| **its == *first)
        .map(|(_, second)| second)
}

fn parent_uid(pod: &CachedPod) -> &str {
    pod.shape.owner.as_ref().map_or(&pod.uid, |owner| &owner.uid)
}

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
            && self.origins.is_empty()
            && self.workloads.is_empty()
            && self.rotations.is_empty()
            && self.failed_jobs.is_empty()
    }

    pub fn pod(&self, name: &str) -> Option<CachedPod> {
        self.pods.get_key_value(name).map(|(name, pod)| pod.unpack(name))
    }

    /// The string that an index has for that UID already, or else a new one.
    fn shared(&self, uid: &str) -> SharedStr {
        let of_a_workload = self.workloads.get_key_value(uid).map(|(uid, _)| uid);
        of_a_workload.or_else(|| Some(self.pods_under.get_key_value(uid)?.0)).map_or_else(|| uid.into(), Arc::clone)
    }

    /// Gives each pod under that top owner what the previous leader saw of it, which is taken out of `evidence`.
    pub fn recall(&mut self, uid: &str, evidence: &mut BTreeMap<Box<str>, PodEvidence>) {
        for mut pod in if evidence.is_empty() { Vec::new() } else { self.pods_of(uid) } {
            if let Some(evidence) = evidence.remove(&*pod.uid) {
                pod.recall(&evidence);
                self.pods.insert(Arc::clone(&pod.name), PackedPod::new(pod));
            }
        }
    }

    /// `None` removes the pod.
    pub fn set_pod(&mut self, name: &str, pod: Option<CachedPod>) -> Vec<SharedStr> {
        let mut concerned = Vec::new();
        if let Some(old) = self.pods.remove_entry(name).map(|(name, old)| old.unpack(&name)) {
            concerned.extend(self.top_uid(&old));
            if let Some(siblings) = self.pods_under.get_mut(parent_uid(&old))
                && let Ok(place) = siblings.binary_search(&old.name)
            {
                siblings.remove(place);
                if siblings.is_empty() {
                    self.pods_under.remove(parent_uid(&old));
                }
            }
        }
        if let Some(mut pod) = pod {
            let replica_set = pod.shape.owner.as_ref().and_then(|owner| self.replica_set(owner));
            let parent = replica_set.map_or_else(|| self.shared(parent_uid(&pod)), |it| Arc::clone(&it.uid));
            let siblings = self.pods_under.entry(parent).or_default();
            let shapes = siblings.iter().filter_map(|name| Some(&self.pods.get(name)?.shape));
            if let Some(same) = shapes.into_iter().find(|shape| **shape == pod.shape) {
                pod.shape = Arc::clone(same);
            }
            siblings.reserve_exact(1);
            siblings.insert(siblings.partition_point(|name| *name < pod.name), Arc::clone(&pod.name));
            concerned.extend(self.top_uid(&pod));
            self.pods.insert(Arc::clone(&pod.name), PackedPod::new(pod));
        }
        concerned
    }

    /// `None` removes it.
    pub fn set_origin(&mut self, kind: RevisionKind, name: &str, origin: Option<&Origin>) -> Vec<SharedStr> {
        let origin = origin.map(|origin @ Origin { metadata, spec, .. }| CachedOrigin {
            uid: self.shared(&metadata.uid),
            top_uid: self.shared(metadata.controller().map_or(&metadata.uid, |owner| &owner.uid)),
            controller: Packed::new(&metadata.controller().cloned()),
            replicas: spec.replicas,
            template: origin.template().map(|template| (template.digest, template.unstamped)),
        });
        let pair = |origin: &CachedOrigin| (Arc::clone(&origin.top_uid), Arc::clone(&origin.uid));
        let key = (kind, SharedStr::from(name));
        let (old, new) = (self.origins.remove(&key).as_deref().map(pair), origin.as_ref().map(pair));
        self.origins.extend(origin.map(|origin| (key, Box::new(origin))));
        if let Some(old) = &old {
            self.replica_sets_under.remove(old);
        }
        self.replica_sets_under.extend(new.clone().filter(|(top, own)| kind == RevisionKind::ReplicaSet && top != own));
        old.into_iter().chain(new).map(|(top, _)| top).collect()
    }

    pub fn workload(&self, uid: &str) -> Option<&CachedWorkload> {
        self.workloads.get(uid).map(Arc::as_ref)
    }

    pub fn set_workload(&mut self, uid: &str, workload: Option<CachedWorkload>) -> Vec<SharedStr> {
        let uid = self.shared(uid);
        let (old, new) = (self.workloads.remove(&uid), workload.map(Arc::new));
        let pair = |workload: &Arc<CachedWorkload>| {
            Some((SharedStr::from(workload.workload_ref.as_deref()?), Arc::clone(&uid)))
        };
        if let Some(old) = old.as_ref().and_then(pair) {
            self.referrers.remove(&old);
        }
        self.referrers.extend(new.as_ref().and_then(pair));

        if let Some(cron_job) = old.as_ref().filter(|old| old.kind == WorkloadKind::CronJob && new.is_none()) {
            self.set_pod(&cron_job.workload().as_owner().title(), None);
        }

        let mut concerned = vec![Arc::clone(&uid)];
        if let Some(deployment) = new.as_ref().or(old.as_ref()).filter(|it| it.kind == WorkloadKind::Deployment) {
            concerned.extend(paired_with(&self.referrers, &deployment.name).cloned());
        }
        self.workloads.extend(new.map(|new| (uid, new)));
        concerned
    }

    /// `None` removes it.
    pub fn set_failed_job(&mut self, name: &str, job: Option<Job>) -> Vec<SharedStr> {
        let old = self.failed_jobs.remove(name);
        let owners = old.iter().chain(&job).filter_map(|job| Some(job.metadata.controller()?.uid.as_str().into()));
        let concerned = owners.collect();
        self.failed_jobs.extend(job.map(|job| (name.into(), job)));
        concerned
    }

    /// If that is a CronJob with settings, caches the pod that stands for its [last run](Workload::last_run).
    pub fn note_the_last_run(&mut self, uid: &str, stamp: Option<&Annotations>, since: Option<Time>, now: Time) {
        let cron_job =
            self.workload(uid).filter(|it| it.kind == WorkloadKind::CronJob && it.annotated != Annotated::No);
        let Some(pod) = cron_job.map(|cron_job| cron_job.workload().last_run(stamp, since)) else { return };
        // No clock but the API server's and the controller's is involved, so what is written later came too late.
        let shown = Arrival { time: pod.created() + Duration::from_secs(1), version: 0 };
        let (name, reads) = (pod.metadata.name.clone(), reads(&pod, Some(shown)));
        let mut cached = CachedPod::new(pod, None, false, "", now);
        cached.exposure.reads = reads;
        self.set_pod(&name, Some(cached));
    }

    /// The name and the UID of each object of this kind.
    pub fn objects(&self, kind: ObjectKind) -> Vec<(SharedStr, SharedStr)> {
        match kind {
            ObjectKind::StoreStatus => self.rotations.objects(),
            ObjectKind::Job => self
                .failed_jobs
                .iter()
                .map(|(name, job)| (Arc::clone(name), job.metadata.uid.as_str().into()))
                .collect(),
            ObjectKind::Pod => {
                self.pods.iter().map(|(name, pod)| (Arc::clone(name), pod.unpack(name).uid.into())).collect()
            }
            ObjectKind::Workload(kind) => {
                let of_the_kind = self.workloads.iter().filter(|(_, workload)| workload.kind == kind);
                of_the_kind.map(|(uid, workload)| ((*workload.name).into(), Arc::clone(uid))).collect()
            }
            ObjectKind::Origin(kind) => {
                let of_the_kind = self.origins.iter().filter(|((its, _), _)| *its == kind);
                of_the_kind.map(|((_, name), origin)| (Arc::clone(name), Arc::clone(&origin.uid))).collect()
            }
        }
    }

    /// Those that are not terminating.
    pub fn pods_pinned_to(&self, copy: &Source) -> impl Iterator<Item = CachedPod> {
        let pinned = self.pods.iter().filter(|(_, pod)| pod.shape.pins.contains_key(copy));
        pinned.map(|(name, pod)| pod.unpack(name)).filter(|pod| !pod.is_terminating)
    }

    pub fn top_uids(&self) -> BTreeSet<SharedStr> {
        let tops = |parent| self.under(parent).filter_map(move |(_, pod)| self.top_uid_above(parent, &pod.shape));
        self.pods_under.keys().flat_map(|parent| tops(parent)).chain(self.workloads.keys().cloned()).collect()
    }

    /// `None` until the pod's ReplicaSet is known.
    pub fn top_uid(&self, pod: &CachedPod) -> Option<SharedStr> {
        self.top_uid_above(parent_uid(pod), &pod.shape)
    }

    fn top_uid_above(&self, parent: &str, shape: &Shape) -> Option<SharedStr> {
        match &shape.owner {
            Some(owner) if owner.is_a_replica_set() => Some(Arc::clone(&self.replica_set(owner)?.top_uid)),
            _ => Some(self.shared(parent)),
        }
    }

    /// The owner at the top of the pod's chain. `None` until its ReplicaSet is known.
    pub fn top(&self, pod: &CachedPod) -> Option<Owner> {
        match &pod.shape.owner {
            None => Some(Owner::pod(&pod.name, &pod.uid)),
            Some(owner) if owner.is_a_replica_set() => {
                Some(self.replica_set(owner)?.controller.unpack().unwrap_or_else(|| owner.clone()))
            }
            Some(owner) => Some(owner.clone()),
        }
    }

    pub fn replica_set(&self, owner: &Owner) -> Option<&CachedOrigin> {
        let found = self.origins.get(&(RevisionKind::ReplicaSet, owner.name.as_str().into()))?;
        (*found.uid == owner.uid).then_some(found)
    }

    fn under(&self, parent: &str) -> impl Iterator<Item = (&SharedStr, &PackedPod)> {
        self.pods_under.get(parent).into_iter().flatten().filter_map(|name| self.pods.get_key_value(name))
    }

    fn packed_pods_of<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = (&'a SharedStr, &'a PackedPod)> {
        let top = self.under(uid).next().and_then(|(_, pod)| self.top_uid_above(uid, &pod.shape));
        let replica_sets = paired_with(&self.replica_sets_under, uid).map(|replica_set| &**replica_set);
        top.is_some_and(|top| *top == *uid).then_some(uid).into_iter().chain(replica_sets).flat_map(|it| self.under(it))
    }

    /// The pods whose top owner has this UID.
    pub fn pods_of(&self, uid: &str) -> Vec<CachedPod> {
        self.packed_pods_of(uid).map(|(name, pod)| pod.unpack(name)).collect()
    }

    /// The shape of each of them. That unpacks none.
    pub fn shapes_of<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = &'a Shape> {
        self.packed_pods_of(uid).map(|(_, pod)| &*pod.shape)
    }

    pub fn resolve_workload(&self, uid: &str) -> Option<ResolvedWorkload> {
        let own = Arc::clone(self.workloads.get(uid)?);
        let mut deployments = self.workloads.values().filter(|other| other.kind == WorkloadKind::Deployment);
        let workload_ref =
            own.workload_ref.as_ref().and_then(|name| deployments.find(|other| other.name == *name)).cloned();
        Some(ResolvedWorkload { own, workload_ref })
    }

    pub fn origin(&self, name: &OriginName) -> ObservedOrigin {
        let found = self.origins.get(&(name.kind, name.name.as_str().into()));
        let (template, unstamped) = found.and_then(|origin| origin.template).unzip();
        let controller = found.and_then(|origin| origin.controller.unpack());
        ObservedOrigin { name: name.clone(), controller, template, unstamped, read_for: None }
    }
}

/// Whose settings an object has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Annotated {
    #[default]
    No,
    ForAPeer,
    ForReroll,
}

impl Annotated {
    pub fn of(all: &Annotations) -> Self {
        let one = |name: &String| if annotations::is_setting(name) { Self::ForReroll } else { Self::ForAPeer };
        all.keys().filter(|name| policy::is_setting(name)).map(one).max().unwrap_or(Self::No)
    }
}

/// When the watch showed a change of an object's settings. Each is the epoch if it never did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SettingsTimes {
    pub last_change: ServedSince,
    /// When it got its first setting.
    pub annotated: ServedSince,
}

impl SettingsTimes {
    /// For the next version of an object that had the settings `before`.
    pub fn after(self, before: Annotated, is_the_same: bool, now: ServedSince) -> Self {
        match (is_the_same, before) {
            (true, _) => self,
            (false, Annotated::No) => Self { last_change: now, annotated: now },
            (false, _) => Self { last_change: now, ..self },
        }
    }
}

/// Keeps the settings, and what reroll or a peer has written.
pub fn trim(all: &mut Annotations) {
    let is_written = |name: &str| annotations::WRITTEN.contains(&name) || HASH_ANNOTATIONS.contains(&name);
    all.retain(|name, _| policy::is_setting(name) || is_written(name));
}

/// A ReplicaSet or a ControllerRevision.
pub struct CachedOrigin {
    uid: SharedStr,
    /// That of its controller, or else its own.
    top_uid: SharedStr,
    controller: Packed<Option<Owner>>,
    pub replicas: u32,
    /// The digest of its template, and the same without reroll's annotations.
    template: Option<(Digest, Digest)>,
}

#[derive(Debug, PartialEq)]
pub struct CachedWorkload {
    pub kind: WorkloadKind,
    pub name: Box<str>,
    pub workload_ref: Option<Box<str>>,
    pub annotated: Annotated,
    pub has_sidecar: bool,
    pub settings_times: SettingsTimes,
    settings: Digest,
    workload: Packed<Workload>,
}

impl CachedWorkload {
    pub fn new(kind: WorkloadKind, workload: Workload, earlier: Option<&Self>, now: Time) -> Self {
        let mut workload = workload.of_kind(kind);
        let settings = WrittenSettings::of(&workload).digest();
        let seen = ServedSince { time: now, version: workload.metadata.resource_version.parse().ok() };
        let settings_times = earlier.map(|it| it.settings_times.after(it.annotated, it.settings == settings, seen));
        trim(&mut workload.spec.template.template.metadata.annotations);
        trim(&mut workload.metadata.annotations);
        workload.status.conditions.retain(Condition::is_past_the_deadline);
        Self {
            kind,
            name: workload.metadata.name.as_str().into(),
            annotated: Annotated::of(&workload.metadata.annotations)
                .max(Annotated::of(&workload.template().metadata.annotations)),
            has_sidecar: workload.template().spec.sidecar().is_some(),
            settings_times: settings_times.unwrap_or_default(),
            settings,
            workload_ref: workload.workload_ref_name().map(Box::from),
            workload: Packed::new(&workload),
        }
    }

    pub fn workload(&self) -> Workload {
        self.workload.unpack().of_kind(self.kind)
    }
}

/// A workload, with the Deployment that its `workloadRef` names, if it has one.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedWorkload {
    pub own: Arc<CachedWorkload>,
    pub workload_ref: Option<Arc<CachedWorkload>>,
}

impl ResolvedWorkload {
    pub fn parts(&self) -> impl Iterator<Item = &CachedWorkload> {
        std::iter::once(&*self.own).chain(self.workload_ref.as_deref())
    }

    pub fn workload(&self) -> Workload {
        let mut workload = self.own.workload();
        if let Some(workload_ref) = &self.workload_ref {
            workload.take_template_from(workload_ref.workload());
        }
        workload
    }
}
