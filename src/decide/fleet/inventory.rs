//! The pods and workloads of one namespace, and who owns whom.
//!
//! Each change returns the UIDs of the top owners that it concerns.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::records::{CachedOrigin, CachedPod, CachedWorkload, ResolvedWorkload};
use crate::{
    decide::input::{ObservedOrigin, OriginName},
    model::objects::{Owner, workload::WorkloadKind},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectKind {
    Pod,
    ReplicaSet,
    /// Only those of DaemonSets are of use.
    ControllerRevision,
    Workload(WorkloadKind),
}

type SharedStr = Arc<str>;

#[derive(Default)]
pub struct Inventory {
    /// By name.
    pods: BTreeMap<SharedStr, Box<CachedPod>>,
    origins: BTreeMap<(ObjectKind, SharedStr), Box<CachedOrigin>>,
    /// By UID.
    workloads: BTreeMap<SharedStr, Arc<CachedWorkload>>,
    /// The names of the pods that each UID controls. A pod with no controller stands under its own UID.
    pods_under: BTreeMap<SharedStr, BTreeSet<SharedStr>>,
    /// Each ReplicaSet's UID, after that of its controller.
    replica_sets_under: BTreeSet<(SharedStr, SharedStr)>,
    /// The UID of each Rollout with a `workloadRef`, after the name of the Deployment that it refers to.
    referrers: BTreeSet<(SharedStr, SharedStr)>,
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
        self.pods.is_empty() && self.origins.is_empty() && self.workloads.is_empty()
    }

    pub fn pod(&self, name: &str) -> Option<&CachedPod> {
        self.pods.get(name).map(Box::as_ref)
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

    pub fn set_origin(&mut self, kind: ObjectKind, name: &str, origin: Option<CachedOrigin>) -> Vec<SharedStr> {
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
        self.replica_sets_under.extend(new.clone().filter(|(top, own)| kind == ObjectKind::ReplicaSet && top != own));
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

        let mut concerned = vec![Arc::clone(&uid)];
        if let Some(deployment) = new.as_ref().or(old.as_ref()).filter(|it| it.kind == WorkloadKind::Deployment) {
            concerned.extend(paired_with(&self.referrers, &deployment.name).cloned());
        }
        self.workloads.extend(new.map(|new| (uid, new)));
        concerned
    }

    /// The name and the UID of each object of this kind.
    pub fn objects(&self, kind: ObjectKind) -> Vec<(SharedStr, SharedStr)> {
        match kind {
            ObjectKind::Pod => self.pods.values().map(|pod| (Arc::clone(&pod.name), (*pod.uid).into())).collect(),
            ObjectKind::Workload(kind) => {
                let of_the_kind = self.workloads.iter().filter(|(_, workload)| workload.kind == kind);
                of_the_kind.map(|(uid, workload)| ((*workload.name).into(), Arc::clone(uid))).collect()
            }
            ObjectKind::ReplicaSet | ObjectKind::ControllerRevision => {
                let of_the_kind = self.origins.iter().filter(|((its, _), _)| *its == kind);
                of_the_kind.map(|((_, name), origin)| (Arc::clone(name), Arc::clone(&origin.uid))).collect()
            }
        }
    }

    pub fn top_uids(&self) -> BTreeSet<SharedStr> {
        self.pods.values().filter_map(|pod| self.top_uid(pod)).collect()
    }

    pub fn top_uid(&self, pod: &CachedPod) -> Option<SharedStr> {
        self.top(pod).map(|owner| owner.uid.into())
    }

    /// `None` until the pod's ReplicaSet is known.
    pub fn top(&self, pod: &CachedPod) -> Option<Owner> {
        match &pod.shape.owner {
            None => Some(Owner::pod(&pod.name, &pod.uid)),
            Some(owner) if owner.is_a_replica_set() => {
                Some(self.replica_set(owner)?.controller.as_ref().unwrap_or(owner).clone())
            }
            Some(owner) => Some(owner.clone()),
        }
    }

    pub fn replica_set(&self, owner: &Owner) -> Option<&CachedOrigin> {
        let found = self.origins.get(&(ObjectKind::ReplicaSet, owner.name.as_str().into()))?;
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
        let kind = if name.kind.has_replica_sets() { ObjectKind::ReplicaSet } else { ObjectKind::ControllerRevision };
        let found = self.origins.get(&(kind, name.name.as_str().into()));
        let (template, unstamped) = found.and_then(|origin| origin.template).unzip();
        let controller = found.and_then(|origin| origin.controller.clone());
        ObservedOrigin { name: name.clone(), controller, template, unstamped, read_for: None }
    }
}
