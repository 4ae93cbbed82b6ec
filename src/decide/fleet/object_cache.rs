//! The pods and workloads of one namespace, and who owns whom. Each change to the [`Inventory`] returns the UIDs of the
//! top owners that it concerns.
//!
//! The controller holds thousands of them, so they are cached in a small form. The fields that a reconciler reads stay
//! JSON, which takes a fifth of the room of the structs. The pods of one template share all but their status.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::neighbours::{HelmReleases, Rotations};
use crate::{
    decide::{
        baseline::{
            history::{Birth, Exposure, ServedSince},
            starts::{Arrival, ReadTime, Starts},
        },
        evictor::Replica,
        in_force::WrittenSettings,
        input::ObservedOrigin,
        rollouts,
    },
    model::{
        clock::Time,
        digest::Digest,
        meta::{Annotations, Meta, Owner},
        pin::{PINS, PodPins},
        pod::{Condition, ContainerStatus, Pod, REVISION_LABELS, TOKEN_VOLUME},
        source::Source,
    },
    policy::{
        self,
        annotations::{self, ACTION},
        duration,
        peers::{HASH_ANNOTATIONS, asks_for_jobs},
    },
    workload::{Job, Origin, OriginName, Revision, RevisionKind, Workload, WorkloadKind},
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
    pods: BTreeMap<SharedStr, Box<CachedPod>>,
    origins: BTreeMap<(RevisionKind, SharedStr), Box<CachedOrigin>>,
    /// By UID.
    workloads: BTreeMap<SharedStr, Arc<CachedWorkload>>,
    /// The names of the pods that each UID controls. A pod with no controller stands under its own UID.
    pods_under: BTreeMap<SharedStr, BTreeSet<SharedStr>>,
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
    pod.shape.owner.as_ref().map_or(pod.uid(), |owner| &owner.uid)
}

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
            && self.origins.is_empty()
            && self.workloads.is_empty()
            && self.rotations.is_empty()
            && self.failed_jobs.is_empty()
    }

    pub fn pod(&self, name: &str) -> Option<&CachedPod> {
        self.pods.get(name).map(Box::as_ref)
    }

    /// Gives each pod under that top owner what the previous leader saw of it, which is taken out of `evidence`.
    pub fn recall(&mut self, uid: &str, evidence: &mut BTreeMap<Box<str>, PodEvidence>) {
        let pods = if evidence.is_empty() { Vec::new() } else { self.pods_of(uid) };
        let found = pods.into_iter().filter_map(|pod| Some((Arc::clone(&pod.name), evidence.remove(pod.uid())?)));
        for (name, evidence) in found.collect::<Vec<_>>() {
            if let Some(pod) = self.pods.get_mut(&name) {
                pod.recall(&evidence);
            }
        }
    }

    /// `None` removes the pod.
    pub fn set_pod(&mut self, name: &str, pod: Option<CachedPod>) -> Vec<SharedStr> {
        let mut concerned = Vec::new();
        if let Some(old) = self.pods.remove(name) {
            concerned.extend(self.top_uid(&old));
            if self.pods_under.get_mut(parent_uid(&old)).is_some_and(|names| names.remove(name) && names.is_empty()) {
                self.pods_under.remove(parent_uid(&old));
            }
        }
        if let Some(mut pod) = pod {
            let siblings = self.pods_under.entry(parent_uid(&pod).into()).or_default();
            let shapes = siblings.iter().filter_map(|name| Some(&self.pods.get(name)?.shape));
            if let Some(same) = shapes.into_iter().find(|shape| **shape == pod.shape) {
                pod.shape = Arc::clone(same);
            }
            siblings.insert(Arc::clone(&pod.name));
            concerned.extend(self.top_uid(&pod));
            self.pods.insert(Arc::clone(&pod.name), Box::new(pod));
        }
        concerned
    }

    pub fn set_origin(&mut self, kind: RevisionKind, name: &str, origin: Option<CachedOrigin>) -> Vec<SharedStr> {
        let pair = |origin: &CachedOrigin| {
            let top = origin.controller.as_ref().map_or(Arc::clone(&origin.uid), |owner| owner.uid.as_str().into());
            (top, Arc::clone(&origin.uid))
        };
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
        let uid = SharedStr::from(uid);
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
        let mut cached = CachedPod::new(pod, None, false, &mut Shapes::default(), now);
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
            ObjectKind::Pod => self.pods.values().map(|pod| (Arc::clone(&pod.name), pod.uid().into())).collect(),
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
    pub fn pods_pinned_to<'a>(&'a self, copy: &'a Source) -> impl Iterator<Item = &'a CachedPod> {
        self.pods.values().map(Box::as_ref).filter(|pod| !pod.is_terminating && pod.shape.pins.contains_key(copy))
    }

    pub fn top_uids(&self) -> BTreeSet<SharedStr> {
        self.pods.values().filter_map(|pod| self.top_uid(pod)).chain(self.workloads.keys().cloned()).collect()
    }

    pub fn top_uid(&self, pod: &CachedPod) -> Option<SharedStr> {
        self.top(pod).map(|owner| owner.uid.into())
    }

    /// `None` until the pod's ReplicaSet is known.
    pub fn top(&self, pod: &CachedPod) -> Option<Owner> {
        match &pod.shape.owner {
            None => Some(Owner::pod(&pod.name, pod.uid())),
            Some(owner) if owner.is_a_replica_set() => {
                Some(self.replica_set(owner)?.controller.as_ref().unwrap_or(owner).clone())
            }
            Some(owner) => Some(owner.clone()),
        }
    }

    pub fn replica_set(&self, owner: &Owner) -> Option<&CachedOrigin> {
        let found = self.origins.get(&(RevisionKind::ReplicaSet, owner.name.as_str().into()))?;
        (*found.uid == owner.uid).then_some(found)
    }

    /// The pods whose top owner has this UID.
    pub fn pods_of(&self, uid: &str) -> Vec<&CachedPod> {
        let under = |uid: &str| self.pods_under.get(uid).into_iter().flatten().filter_map(|name| self.pod(name));
        let is_on_top = under(uid).next().and_then(|pod| self.top(pod)).is_some_and(|top| top.uid == uid);
        let mut pods: Vec<&CachedPod> = under(uid).filter(|_| is_on_top).collect();
        pods.extend(paired_with(&self.replica_sets_under, uid).flat_map(|replica_set| under(replica_set)));
        pods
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
        let controller = found.and_then(|origin| origin.controller.clone());
        ObservedOrigin { name: name.clone(), controller, template, unstamped, read_for: None }
    }
}

/// Whose settings an object has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Annotated {
    No,
    ForAPeer,
    ForReroll,
}

impl Annotated {
    fn of(all: &Annotations) -> Self {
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
    fn after(self, before: Annotated, is_the_same: bool, now: ServedSince) -> Self {
        match (is_the_same, before) {
            (true, _) => self,
            (false, Annotated::No) => Self { last_change: now, annotated: now },
            (false, _) => Self { last_change: now, ..self },
        }
    }
}

/// What the pods of one template have in common.
#[derive(Debug, PartialEq)]
pub struct Shape {
    pub owner: Option<Owner>,
    /// Tells the templates of one workload apart.
    pub revision: Box<str>,
    pub annotated: Annotated,
    pub settings_times: SettingsTimes,
    /// The spec in `pod` has the names of their sources.
    pub pins: PodPins,
    pub has_passed_the_webhook: bool,
    pod: Box<str>,
}

/// The part of a pod's state that a reconciler goes by, apart from the times of its starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodHealth {
    pub is_ready: bool,
    pub was_ready: bool,
    /// A container has crashed at least twice. It may have recovered since.
    pub has_crashed: bool,
    /// One bit for each container that holds config.
    started: u64,
}

pub struct CachedPod {
    pub name: Arc<str>,
    /// Its UID, its resource version and its status, with a line for each. Three strings would take 80 bytes more.
    text: Box<str>,
    pub created: Time,
    pub is_terminating: bool,
    pub shape: Arc<Shape>,
    pub health: PodHealth,
    /// By the controller's clock.
    pub ready_since: Option<Time>,
    pub exposure: Exposure,
    is_scheduled: bool,
}

/// What only a watch shows of when a pod got its config. A new leader, which lists the pods, has it from the records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodEvidence {
    scheduled: Option<Arrival>,
    shown: Option<Arrival>,
    /// The starts that `shown` is about, with their back-offs.
    status: Box<str>,
}

impl CachedPod {
    fn line(&self, number: usize) -> &str {
        self.text.splitn(3, '\n').nth(number).unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.line(0)
    }

    pub fn version(&self) -> &str {
        self.line(1)
    }

    fn status(&self) -> &str {
        self.line(2)
    }

    /// `None` if a list would show as much.
    pub fn evidence(&self) -> Option<PodEvidence> {
        let (scheduled, shown) = (self.exposure.birth.arrival, self.shown());
        scheduled.or(shown).map(|_| PodEvidence { scheduled, shown, status: self.status().into() })
    }

    /// Adds what the previous leader saw of the pod.
    fn recall(&mut self, PodEvidence { scheduled, shown, status }: &PodEvidence) {
        let mut pod = self.pod("");
        let before = Pod { status: unpack(status), ..pod.clone() };
        note_back_offs(&mut pod, Some(&before));
        self.exposure.reads = reads(&pod, if has_every_start_of(&before, &pod) { *shown } else { self.shown() });
        if self.is_scheduled {
            self.exposure.birth.arrival = scheduled.or(self.exposure.birth.arrival);
        }
        self.text = text_of(&mut pod);
    }

    /// `earlier` is the last cached state of the same pod. A pod that is not `watched` comes from a list.
    pub fn new(mut pod: Pod, earlier: Option<&Self>, watched: bool, shapes: &mut Shapes, now: Time) -> Self {
        let arrival = Arrival::new(now, &pod.metadata.resource_version).filter(|_| watched);
        let scheduled = pod.met_condition("PodScheduled").map(|condition| condition.last_transition_time);
        let birth = match earlier.filter(|earlier| earlier.is_scheduled) {
            Some(earlier) => earlier.exposure.birth,
            None => Birth {
                second: scheduled.flatten().unwrap_or(pod.created()),
                arrival,
                rollout: rollouts::inherited(&pod),
            },
        };
        let before = earlier.map(|earlier| earlier.pod(""));
        note_back_offs(&mut pod, before.as_ref());
        let unchanged = earlier.filter(|_| before.is_some_and(|before| has_every_start_of(&before, &pod)));
        let reads = reads(&pod, unchanged.map_or(arrival, Self::shown));

        let became_ready = |ready: &Condition| ready.last_transition_time.filter(|_| !watched).unwrap_or(now).min(now);
        let ready_since = pod.met_condition("Ready").map(became_ready);
        let health = PodHealth::of(&pod, earlier);
        Self {
            name: earlier.map_or_else(|| pod.metadata.name.as_str().into(), |earlier| Arc::clone(&earlier.name)),
            created: pod.created(),
            is_terminating: pod.metadata.deletion_timestamp.is_some(),
            health,
            ready_since: ready_since.map(|since| earlier.and_then(|earlier| earlier.ready_since).unwrap_or(since)),
            exposure: Exposure { birth, reads },
            is_scheduled: scheduled.is_some() || pod.starts().next().is_some(),
            text: text_of(&mut pod),
            shape: Arc::new(shapes.of(pod, earlier.map(|earlier| &*earlier.shape), now)),
        }
    }

    pub fn replica(&self) -> Replica<'_> {
        let Self { name, ready_since, is_terminating, health, .. } = self;
        Replica {
            name,
            uid: self.uid(),
            ready_since: *ready_since,
            has_crashed: health.has_crashed,
            is_terminating: *is_terminating,
        }
    }

    /// The status that first showed its latest start.
    pub fn shown(&self) -> Option<Arrival> {
        self.exposure.reads.first()?.shown
    }

    pub fn pod(&self, namespace: &str) -> Pod {
        let mut pod: Pod = unpack(&self.shape.pod);
        pod.metadata = Meta {
            name: self.name.to_string(),
            namespace: Some(namespace.to_owned()),
            uid: self.uid().to_owned(),
            resource_version: self.version().to_owned(),
            creation_timestamp: Some(self.created),
            owner_references: Vec::from_iter(self.shape.owner.clone()),
            ..pod.metadata
        };
        pod.status = unpack(self.status());
        pod.status.conditions.extend(self.health.is_ready.then(Condition::ready));
        pod
    }
}

fn text_of(Pod { metadata, status, .. }: &mut Pod) -> Box<str> {
    status.conditions.clear();
    let status = serde_json::to_string(status).unwrap_or_default();
    [metadata.uid.as_str(), &metadata.resource_version, &status].join("\n").into()
}

fn reads(pod: &Pod, shown: Option<Arrival>) -> Box<[ReadTime]> {
    Starts::from_afar(pod, shown).iter().map(|(_, start)| start.by_unseen_files()).collect()
}

/// Times are whole seconds, so a new start need not be later than the known ones.
fn has_every_start_of(known: &Pod, pod: &Pod) -> bool {
    pod.starts().all(|start| known.starts().any(|other| other == start))
}

/// A container reads its config only once its back-off is over. The status shows that back-off only while it lasts, so
/// it is carried over from the status `before`. The kubelet's messages are not kept.
fn note_back_offs(pod: &mut Pod, before: Option<&Pod>) {
    let statuses = pod.status.init_container_statuses.iter_mut().chain(&mut pod.status.container_statuses);
    for ContainerStatus { name, state, last_state, .. } in statuses {
        let message = state.waiting.take().unwrap_or_default().message;
        let announced =
            message.strip_prefix("back-off ").and_then(|rest| duration::parse(rest.split(' ').next()?).ok());
        let Some(exit) = &mut last_state.terminated else { continue };
        let known = before.and_then(|before| before.container_statuses().find(|status| status.name == *name));
        let same_exit = known.and_then(|known| known.runs().find(|run| run.finished_at == exit.finished_at));
        let until = exit.finished_at.zip(announced).map(|(ended, back_off)| ended + back_off);
        exit.backed_off_until = until.or(exit.backed_off_until).or(same_exit.and_then(|run| run.backed_off_until));
    }
}

impl PodHealth {
    fn of(pod: &Pod, earlier: Option<&CachedPod>) -> Self {
        let is_ready = pod.is_ready();
        let started = pod
            .spec
            .all_containers()
            .fold(0, |bits: u64, it| bits.rotate_left(1) ^ u64::from(pod.has_started(&it.name)));
        let was_ready = pod.has_been_ready() || earlier.is_some_and(|earlier| earlier.health.was_ready);
        Self { is_ready, was_ready, has_crashed: pod.crashed_containers().next().is_some(), started }
    }
}

/// Makes the [`Shape`] of each pod.
#[derive(Default)]
pub struct Shapes {
    /// The one by which a profile is chosen.
    label: &'static str,
    /// The last pod that was packed, and its JSON. In a list, the pods of one template come one after another.
    last: Option<(Pod, Box<str>)>,
}

impl Shapes {
    pub fn new(label: &'static str) -> Self {
        Self { label, last: None }
    }

    fn of(&mut self, pod: Pod, earlier: Option<&Shape>, now: Time) -> Shape {
        let revision = pod.revision().unwrap_or_default().to_owned();
        let Pod { metadata, mut spec, .. } = pod;
        let owner = metadata.controller().cloned();
        let Meta { mut labels, mut annotations, .. } = metadata;
        labels.retain(|name, _| name == self.label || REVISION_LABELS.contains(&name.as_str()));
        let (pins, has_passed_the_webhook) = (spec.unpin(&annotations), annotations.remove(PINS).is_some());
        trim(&mut annotations);

        // Its name differs in each pod.
        spec.volumes.retain(|volume| !volume.name.starts_with(TOKEN_VOLUME));
        for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
            container.volume_mounts.retain(|mount| !mount.name.starts_with(TOKEN_VOLUME));
        }
        // Such settings are their CronJob's, and each of its Jobs' pods inherits them.
        let is_a_run = annotations.contains_key(ACTION) && asks_for_jobs(&annotations, &annotations);
        let annotated = if is_a_run { Annotated::No } else { Annotated::of(&annotations) };
        let pod = Pod { metadata: Meta { labels, annotations, ..Meta::default() }, spec, ..Pod::default() };
        self.last.take_if(|(last, _)| *last != pod);
        let pod = self.last.get_or_insert_with(|| (pod.clone(), pack(&pod))).1.clone();
        let settings_times = earlier.map(|it| it.settings_times.after(it.annotated, it.pod == pod, now.into()));
        let settings_times = settings_times.unwrap_or_default();
        Shape { owner, revision: revision.into(), annotated, settings_times, pins, has_passed_the_webhook, pod }
    }
}

fn pack(value: &impl Serialize) -> Box<str> {
    let mut json = serde_json::to_value(value).unwrap_or_default();
    drop_defaults(&mut json);
    json.to_string().into()
}

fn unpack<T: DeserializeOwned + Default>(json: &str) -> T {
    serde_json::from_str(json).unwrap_or_default()
}

fn drop_defaults(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        Value::Object(fields) => fields.retain(|name, value| {
            // In these, an empty value is not the same as none.
            if name != "annotations" && name != "labels" {
                drop_defaults(value);
            }
            let is_empty =
                value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(serde_json::Map::is_empty);
            let is_zero = *value == 0 && name != "replicas" && name != "partition";
            !(is_empty || is_zero || value.is_null() || *value == false || *value == "")
        }),
        _ => {}
    }
}

/// Keeps the settings, and what reroll or a peer has written.
fn trim(all: &mut Annotations) {
    let is_written = |name: &str| annotations::WRITTEN.contains(&name) || HASH_ANNOTATIONS.contains(&name);
    all.retain(|name, _| policy::is_setting(name) || is_written(name));
}

/// A ReplicaSet or a ControllerRevision.
pub struct CachedOrigin {
    pub uid: Arc<str>,
    pub controller: Option<Owner>,
    pub replicas: u32,
    /// The digest of its template, and the same without reroll's annotations.
    pub template: Option<(Digest, Digest)>,
}

impl CachedOrigin {
    pub fn new(origin: &Origin) -> Self {
        Self {
            uid: origin.metadata.uid.as_str().into(),
            controller: origin.metadata.controller().cloned(),
            replicas: origin.spec.replicas,
            template: origin.template().map(|template| (template.digest, template.unstamped)),
        }
    }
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
    /// The fields of a `Revision` that are about the whole template.
    template: (Digest, Digest, bool),
    /// The workload, and its template apart from it. Decoded in place, that would be digested again.
    workload: Box<str>,
}

impl CachedWorkload {
    pub fn new(kind: WorkloadKind, workload: Workload, earlier: Option<&Self>, now: Time) -> Self {
        let mut workload = workload.of_kind(kind);
        let settings = WrittenSettings::of(&workload).digest();
        let seen = ServedSince { time: now, version: workload.metadata.resource_version.parse().ok() };
        let settings_times = earlier.map(|it| it.settings_times.after(it.annotated, it.settings == settings, seen));
        let mut revision = std::mem::take(&mut workload.spec.template);
        trim(&mut revision.template.metadata.annotations);
        trim(&mut workload.metadata.annotations);
        workload.status.conditions.retain(Condition::is_past_the_deadline);
        Self {
            kind,
            name: workload.metadata.name.as_str().into(),
            annotated: Annotated::of(&workload.metadata.annotations)
                .max(Annotated::of(&revision.template.metadata.annotations)),
            has_sidecar: revision.template.spec.sidecar().is_some(),
            settings_times: settings_times.unwrap_or_default(),
            settings,
            template: (revision.digest, revision.unstamped, revision.annotated),
            workload_ref: workload.workload_ref_name().map(Box::from),
            workload: pack(&(&workload, &revision.template)),
        }
    }

    pub fn workload(&self) -> Workload {
        let (mut workload, template): (Workload, _) = unpack(&self.workload);
        let (digest, unstamped, annotated) = self.template;
        workload.spec.template = Revision { template, digest, unstamped, annotated };
        workload.of_kind(self.kind)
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
