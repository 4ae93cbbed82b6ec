//! What was observed of one pod: the pod itself, its chain of owners, and its volumes.

use std::collections::BTreeSet;

use super::{
    input::{ObservedOrigin, OriginName, Trouble, WantedOrigin, WatchSubject, WorkloadRevision},
    rule::PodStanding,
    sources::WatchHealth,
};
use crate::{
    model::{
        clock::Time,
        digest::Digest,
        meta::{Meta, Owner},
        pod::{Pod, REVISION_LABEL, ROLLOUT_LABEL, TEMPLATE_LABEL},
        stamp::LastChange,
    },
    policy::form::Form,
    workload::{Workload, WorkloadKind, WorkloadName},
};

/// The latest state of the objects around one pod.
#[derive(Default)]
pub struct OwnerChain {
    pub form: Form,
    pub pod: Option<Pod>,
    /// The Argo Rollout that the name of the pod's ReplicaSet points to. Its UID is known once it has been read.
    rollout: Option<Owner>,
    origin: Option<ObservedOrigin>,
    /// The workload that owns the pod, or else the last one that did.
    followed: Option<WorkloadName>,
    workload: ObservedWorkload,
    /// The volumes whose files the sidecar can read now.
    pub readable_volumes: BTreeSet<String>,
    pub watch_health: WatchHealth,
}

#[derive(Default)]
enum ObservedWorkload {
    #[default]
    Unread,
    Absent,
    Present(Box<Workload>),
}

/// The top of the pod's chain of controllers.
pub enum Ownership<'a> {
    /// The pod or its ReplicaSet has not been read yet.
    Unknown,
    Bare,
    By(&'a Owner),
}

impl OwnerChain {
    /// `followed` is the workload that an earlier run of the sidecar knew.
    pub fn new(followed: Option<WorkloadName>) -> Self {
        Self { followed, ..Self::default() }
    }

    pub fn observe_pod(&mut self, pod: Option<Pod>, now: Time) {
        self.watch_health.hear(WatchSubject::Pod, now);
        self.pod = pod;
        self.note_the_rollout();
        if self.origin.as_ref().map(|origin| &origin.name) != self.origin_name().as_ref() {
            self.origin = None;
        }
        self.follow_the_owner();
    }

    pub fn observe_origin(&mut self, origin: ObservedOrigin, now: Time) {
        // A report may have been on its way when the pod changed hands.
        if self.origin_name().as_ref() == Some(&origin.name) {
            self.watch_health.hear(WatchSubject::Origin, now);
            self.origin = Some(origin);
            self.follow_the_owner();
        }
    }

    pub fn observe_workload(&mut self, name: &WorkloadName, workload: Option<Box<Workload>>, now: Time) {
        if self.followed.as_ref() == Some(name) {
            self.watch_health.hear(WatchSubject::Workload, now);
            self.workload = workload.map_or(ObservedWorkload::Absent, ObservedWorkload::Present);
            self.note_the_rollout();
        }
    }

    pub fn observe_volume(&mut self, volume: String, now: Time) {
        self.watch_health.hear(WatchSubject::Volume(volume.clone()), now);
        self.readable_volumes.insert(volume);
    }

    pub fn fail(&mut self, subject: WatchSubject, trouble: Trouble) {
        if let WatchSubject::Volume(volume) = &subject {
            self.readable_volumes.remove(volume);
        }
        self.watch_health.fail(subject, trouble);
    }

    pub fn keep_only_volumes(&mut self, volumes: &BTreeSet<&str>) {
        self.readable_volumes.retain(|volume| volumes.contains(volume.as_str()));
        self.watch_health
            .retain(|subject| !matches!(subject, WatchSubject::Volume(name) if !volumes.contains(name.as_str())));
    }

    /// A Rollout names each ReplicaSet after itself and the hash in its pods' label.
    fn note_the_rollout(&mut self) {
        let name = self.pod.as_ref().and_then(|pod| {
            let replica_set = pod.metadata.controller().filter(|owner| owner.is_a_replica_set())?;
            replica_set.name.strip_suffix(pod.metadata.labels.get(ROLLOUT_LABEL)?)?.strip_suffix('-')
        });
        self.rollout = name.map(|name| {
            let uid = self.workload().map(|(_, rollout)| rollout.metadata.uid.clone()).unwrap_or_default();
            WorkloadKind::Rollout.owner(&Meta { name: name.to_owned(), uid, ..Meta::default() })
        });
    }

    /// A Role from an earlier release grants nothing on a Rollout. The pod then goes by its own annotations.
    pub fn lacks_its_rollout(&self) -> bool {
        let is_denied = self.is_workload_denied();
        let is_lacking = match self.workload {
            ObservedWorkload::Unread => is_denied,
            ObservedWorkload::Absent => true,
            ObservedWorkload::Present(_) => false,
        };
        is_lacking && self.rollout.is_some()
    }

    /// How many reconcilers may want to do the same at once. The controller picks one of its own.
    pub fn rivals(&self, replicas: u32) -> u32 {
        if self.form == Form::Sidecar { replicas } else { 1 }
    }

    fn follow_the_owner(&mut self) {
        let ((Some(owner), _) | (None, Ownership::By(owner))) = (&self.rollout, self.ownership()) else { return };
        let name = WorkloadName::of(owner);
        // A ReplicaSet on top is between two Deployments, for all that can be known. Any other owner is final.
        let is_orphan = name.is_none() && self.origin.is_some();
        if !is_orphan && name != self.followed {
            self.followed = name;
            self.workload = ObservedWorkload::Unread;
            self.watch_health.retain(|subject| *subject != WatchSubject::Workload);
        }
    }

    pub fn ownership(&self) -> Ownership<'_> {
        let Some(pod) = &self.pod else { return Ownership::Unknown };
        let Some(controller) = pod.metadata.controller() else { return Ownership::Bare };
        if let Some(rollout) = self.rollout.as_ref().filter(|_| !self.lacks_its_rollout()) {
            return Ownership::By(rollout);
        }
        if self.origin_name().is_none_or(|name| name.kind != WorkloadKind::Deployment) {
            return Ownership::By(controller);
        }
        match &self.origin {
            Some(replica_set) => Ownership::By(replica_set.controller.as_ref().unwrap_or(controller)),
            None => Ownership::Unknown,
        }
    }

    pub fn followed(&self) -> Option<&WorkloadName> {
        self.followed.as_ref().filter(|_| !self.lacks_its_rollout())
    }

    /// Also a Rollout that cannot be read now, since the Role may yet allow it.
    pub fn wanted_workload(&self) -> Option<&WorkloadName> {
        self.followed.as_ref()
    }

    /// The followed workload, if it exists. It may no longer own the pod.
    pub fn workload(&self) -> Option<(WorkloadKind, &Workload)> {
        match (&self.followed, &self.workload) {
            (Some(name), ObservedWorkload::Present(workload)) => Some((name.kind, workload)),
            _ => None,
        }
    }

    /// Whether the pod's workload is known to be gone, or can no longer be read after it has let go of the pod.
    pub fn has_lost_its_workload(&self) -> bool {
        let is_denied = self.is_workload_denied();
        matches!(self.workload, ObservedWorkload::Absent) || (is_denied && self.owning_workload().is_none())
    }

    /// The pod's owner, if it is of a kind that can be rolled.
    fn owning_workload(&self) -> Option<&Owner> {
        match self.ownership() {
            Ownership::By(owner) if WorkloadName::of(owner).is_some() => Some(owner),
            _ => None,
        }
    }

    fn is_owned_by(&self, workload: &Workload) -> bool {
        self.owning_workload().is_some_and(|owner| owner.uid == workload.metadata.uid)
    }

    /// Whether the pod may have been deleted, or its settings changed, without the sidecar hearing of it.
    pub fn is_out_of_touch(&self, now: Time) -> bool {
        if self.lacks_its_rollout() {
            return self.watch_health.is_out_of_touch(&WatchSubject::Pod, now);
        }
        let workload_is_unread = self.followed.is_some() && matches!(self.workload, ObservedWorkload::Unread);
        workload_is_unread
            || [WatchSubject::Pod, WatchSubject::Workload].iter().any(|it| self.watch_health.is_out_of_touch(it, now))
    }

    /// How the pod relates to its workload.
    pub fn standing(&self) -> PodStanding {
        if self.followed().is_none() {
            return PodStanding::Unrollable;
        }
        let (Some(pod), Some((kind, workload))) = (&self.pod, self.workload()) else { return PodStanding::Unknown };
        if workload.metadata.deletion_timestamp.is_some() {
            return PodStanding::Unknown;
        }
        if !self.is_owned_by(workload) {
            return PodStanding::Detached;
        }
        match self.has_the_current_template(pod, kind, workload) {
            Some(true) => PodStanding::Current,
            Some(false) => PodStanding::Old,
            None => PodStanding::Unknown,
        }
    }

    fn has_the_current_template(&self, pod: &Pod, kind: WorkloadKind, workload: &Workload) -> Option<bool> {
        let status = &workload.status;
        let status_is_current = workload.is_observed();
        if kind.revision_resource().is_none() {
            let label = if kind == WorkloadKind::Rollout { ROLLOUT_LABEL } else { REVISION_LABEL };
            let has_a_template = workload.spec.workload_ref.is_none() || workload.workload_ref.is_some();
            let is_current = pod.metadata.labels.get(label) == Some(&status.update_revision);
            return (status_is_current && has_a_template).then_some(is_current);
        }
        if let Some(template) = self.origin.as_ref()?.template {
            return Some(template == workload.spec.template.digest);
        }
        // A DaemonSet that adopts pods keeps their ControllerRevision under its old name, where it cannot be found.
        let all_are_updated = status_is_current && status.updated_replicas >= workload.replicas();
        (kind == WorkloadKind::DaemonSet && all_are_updated).then_some(true)
    }

    /// The digest of the template that the pod was made from, if its origin shows it.
    pub fn own_template(&self) -> Option<Digest> {
        self.origin.as_ref()?.template
    }

    /// Whether the pod's template and the current one are the same, apart from reroll's own annotations.
    pub fn differs_only_by_the_stamp(&self) -> bool {
        let Some((kind, workload)) = self.workload() else { return false };
        let own = if kind == WorkloadKind::StatefulSet {
            // Its ControllerRevisions are not read, so go by what the rollout recorded of the revision that it replaced.
            let base = LastChange::of(&workload.template().metadata.annotations).and_then(|change| change.base);
            base.filter(|base| self.pod.as_ref().and_then(Pod::revision) == Some(&base.revision))
                .map(|base| base.template)
        } else {
            self.origin.as_ref().and_then(|origin| origin.unstamped)
        };
        own == Some(workload.spec.template.unstamped)
    }

    /// The ReplicaSet or ControllerRevision that holds the template that the pod was made from.
    fn origin_name(&self) -> Option<OriginName> {
        let pod = &self.pod.as_ref()?.metadata;
        let controller = pod.controller().filter(|owner| owner.api_version == "apps/v1")?;
        match controller.kind.as_str() {
            // Only a Deployment's ReplicaSets give their pods this label.
            "ReplicaSet" if pod.labels.contains_key(TEMPLATE_LABEL) && self.rollout.is_none() => {
                Some(OriginName { kind: WorkloadKind::Deployment, name: controller.name.clone() })
            }
            "DaemonSet" => {
                let name = format!("{}-{}", controller.name, pod.labels.get(REVISION_LABEL)?);
                Some(OriginName { kind: WorkloadKind::DaemonSet, name })
            }
            _ => None,
        }
    }

    /// The Role allows no watch of the origin, so it is read again whenever something suggests that it has changed.
    pub fn wanted_origin(&self) -> Option<WantedOrigin> {
        let name = self.origin_name()?;
        let revision = self.workload().map(|(_, workload)| WorkloadRevision::of(workload));
        let Some(origin) = &self.origin else { return Some(WantedOrigin { name, read_for: None, repeat: false }) };

        let has_a_working_owner = match self.workload() {
            Some((_, workload)) => self.is_owned_by(workload) && workload.metadata.deletion_timestamp.is_none(),
            None => self.owning_workload().is_some() && !self.has_lost_its_workload(),
        };
        let may_be_adopted = !has_a_working_owner || self.is_workload_denied();
        if name.kind == WorkloadKind::Deployment && may_be_adopted {
            return Some(WantedOrigin { name, read_for: revision, repeat: true });
        }

        // An upgraded API server adds new defaults to both templates, so a difference counts only after a new reading.
        // A collision is the one sign on a Deployment that a ReplicaSet was taken out of it.
        let current = revision.as_ref()?;
        let is_in_doubt = origin.template != Some(current.template) || current.collisions > 0;
        (is_in_doubt && origin.read_for != revision).then_some(WantedOrigin { name, read_for: revision, repeat: false })
    }

    /// What Events are about: the workload, or else the pod.
    pub fn event_target(&self) -> Option<Owner> {
        if let Some(owner) = self.owning_workload() {
            let uid = self.workload().map_or(&owner.uid, |(_, workload)| &workload.metadata.uid);
            return Some(Owner { uid: uid.clone(), ..owner.clone() });
        }
        let pod = &self.pod.as_ref()?.metadata;
        Some(Owner::pod(&pod.name, &pod.uid))
    }

    fn is_workload_denied(&self) -> bool {
        matches!(self.watch_health.trouble(&WatchSubject::Workload), Some(Trouble::Denied(_)))
    }
}
