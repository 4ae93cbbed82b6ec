//! The pods and workloads of one namespace, and who owns whom.
//!
//! Each change returns the UIDs of the top owners that it concerns.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::records::{OriginRecord, PodRecord, Subject, WorkloadRecord};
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

type Text = Arc<str>;

#[derive(Default)]
pub struct Inventory {
    /// By name.
    pods: BTreeMap<Text, Box<PodRecord>>,
    origins: BTreeMap<(ObjectKind, Text), Box<OriginRecord>>,
    /// By UID.
    workloads: BTreeMap<Text, Arc<WorkloadRecord>>,
    /// The names of the pods that each UID controls. A pod with no controller stands under its own UID.
    pods_under: BTreeMap<Text, BTreeSet<Text>>,
    /// Each ReplicaSet's UID, after that of its controller.
    replica_sets_under: BTreeSet<(Text, Text)>,
    /// The UID of each Rollout with a `workloadRef`, after the name of its lender.
    borrowers: BTreeSet<(Text, Text)>,
}

fn paired_with<'a>(pairs: &'a BTreeSet<(Text, Text)>, first: &'a str) -> impl Iterator<Item = &'a Text> {
    pairs.range((first.into(), Text::default())..).take_while(move |(its, _)| **its == *first).map(|(_, second)| second)
}

fn parent_uid(pod: &PodRecord) -> &str {
    pod.shape.owner.as_ref().map_or(&pod.uid, |owner| &owner.uid)
}

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.origins.is_empty() && self.workloads.is_empty()
    }

    pub fn pod(&self, name: &str) -> Option<&PodRecord> {
        self.pods.get(name).map(Box::as_ref)
    }

    /// `None` removes the pod.
    pub fn set_pod(&mut self, name: &str, pod: Option<PodRecord>) -> Vec<Text> {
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

    pub fn set_origin(&mut self, kind: ObjectKind, name: &str, origin: Option<OriginRecord>) -> Vec<Text> {
        let pair = |origin: &OriginRecord| {
            let top = origin.controller.as_ref().map_or(Arc::clone(&origin.uid), |owner| owner.uid.as_str().into());
            (top, Arc::clone(&origin.uid))
        };
        let key = (kind, Text::from(name));
        let (old, new) = (self.origins.remove(&key).as_deref().map(pair), origin.as_ref().map(pair));
        self.origins.extend(origin.map(|origin| (key, Box::new(origin))));
        if let Some(old) = &old {
            self.replica_sets_under.remove(old);
        }
        self.replica_sets_under.extend(new.clone().filter(|(top, own)| kind == ObjectKind::ReplicaSet && top != own));
        old.into_iter().chain(new).map(|(top, _)| top).collect()
    }

    pub fn workload(&self, uid: &str) -> Option<&WorkloadRecord> {
        self.workloads.get(uid).map(Arc::as_ref)
    }

    pub fn set_workload(&mut self, uid: &str, workload: Option<WorkloadRecord>) -> Vec<Text> {
        let uid = Text::from(uid);
        let (old, new) = (self.workloads.remove(&uid), workload.map(Arc::new));
        let pair = |workload: &Arc<WorkloadRecord>| Some((Text::from(workload.lender.as_deref()?), Arc::clone(&uid)));
        if let Some(old) = old.as_ref().and_then(pair) {
            self.borrowers.remove(&old);
        }
        self.borrowers.extend(new.as_ref().and_then(pair));

        let mut concerned = vec![Arc::clone(&uid)];
        if let Some(lender) = new.as_ref().or(old.as_ref()).filter(|it| it.kind == WorkloadKind::Deployment) {
            concerned.extend(paired_with(&self.borrowers, &lender.name).cloned());
        }
        self.workloads.extend(new.map(|new| (uid, new)));
        concerned
    }

    /// The name and the UID of each object of this kind.
    pub fn objects(&self, kind: ObjectKind) -> Vec<(Text, Text)> {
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

    pub fn top_uids(&self) -> BTreeSet<Text> {
        self.pods.values().filter_map(|pod| self.top_uid(pod)).collect()
    }

    pub fn top_uid(&self, pod: &PodRecord) -> Option<Text> {
        self.top(pod).map(|owner| owner.uid.into())
    }

    /// `None` until the pod's ReplicaSet is known.
    pub fn top(&self, pod: &PodRecord) -> Option<Owner> {
        match &pod.shape.owner {
            None => Some(Owner::pod(&pod.name, &pod.uid)),
            Some(owner) if owner.is_a_replica_set() => {
                Some(self.replica_set(owner)?.controller.as_ref().unwrap_or(owner).clone())
            }
            Some(owner) => Some(owner.clone()),
        }
    }

    pub fn replica_set(&self, owner: &Owner) -> Option<&OriginRecord> {
        let found = self.origins.get(&(ObjectKind::ReplicaSet, owner.name.as_str().into()))?;
        (*found.uid == owner.uid).then_some(found)
    }

    /// The pods whose top owner has this UID.
    pub fn pods_of(&self, uid: &str) -> Vec<&PodRecord> {
        let under = |uid: &str| self.pods_under.get(uid).into_iter().flatten().filter_map(|name| self.pod(name));
        let is_on_top = under(uid).next().and_then(|pod| self.top(pod)).is_some_and(|top| top.uid == uid);
        let mut pods: Vec<&PodRecord> = under(uid).filter(|_| is_on_top).collect();
        pods.extend(paired_with(&self.replica_sets_under, uid).flat_map(|replica_set| under(replica_set)));
        pods
    }

    pub fn subject(&self, uid: &str) -> Option<Subject> {
        let own = Arc::clone(self.workloads.get(uid)?);
        let mut deployments = self.workloads.values().filter(|other| other.kind == WorkloadKind::Deployment);
        let lender = own.lender.as_ref().and_then(|name| deployments.find(|other| other.name == *name)).cloned();
        Some(Subject { own, lender })
    }

    pub fn origin(&self, name: &OriginName) -> ObservedOrigin {
        let kind = if name.kind.has_replica_sets() { ObjectKind::ReplicaSet } else { ObjectKind::ControllerRevision };
        let found = self.origins.get(&(kind, name.name.as_str().into()));
        let (template, unstamped) = found.and_then(|origin| origin.template).unzip();
        let controller = found.and_then(|origin| origin.controller.clone());
        ObservedOrigin { name: name.clone(), controller, template, unstamped, read_for: None }
    }
}
