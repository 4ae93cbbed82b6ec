//! What was observed of one pod: the pod itself, its chain of owners, and its volumes.

use std::collections::BTreeSet;

use super::{
    input::{ObservedOrigin, Trouble, WantedOrigin, WatchSubject, WorkloadRevision},
    rule::PodStanding,
    sources::WatchHealth,
};
use crate::{
    model::{
        clock::Time,
        digest::Digest,
        meta::{Meta, Owner},
        pod::Pod,
    },
    policy::form::Form,
    workload::{OriginName, RevisionKind, Workload, WorkloadKind, WorkloadName, rollout_of},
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
    pub fn new(followed: Option<WorkloadName>, form: Form) -> Self {
        Self { form, followed, ..Self::default() }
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
            self.workload = workload
                .map_or(ObservedWorkload::Absent, |it| ObservedWorkload::Present(Box::new(it.of_kind(name.kind))));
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

    fn note_the_rollout(&mut self) {
        let name = self.pod.as_ref().and_then(|pod| rollout_of(&pod.metadata));
        self.rollout = name.map(|name| {
            let uid = self.workload().map(|rollout| rollout.metadata.uid.clone()).unwrap_or_default();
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
        if self.origin_name().is_none_or(|name| name.kind != RevisionKind::ReplicaSet) {
            return Ownership::By(controller);
        }
        match &self.origin {
            Some(replica_set) => Ownership::By(replica_set.controller.as_ref().unwrap_or(controller)),
            None => Ownership::Unknown,
        }
    }

    pub fn knows_its_owner(&self) -> bool {
        !matches!(self.ownership(), Ownership::Unknown)
    }

    pub fn followed(&self) -> Option<&WorkloadName> {
        self.followed.as_ref().filter(|_| !self.lacks_its_rollout())
    }

    /// Also a Rollout that cannot be read now, since the Role may yet allow it.
    pub fn wanted_workload(&self) -> Option<&WorkloadName> {
        self.followed.as_ref()
    }

    /// The followed workload, if it exists. It may no longer own the pod.
    pub fn workload(&self) -> Option<&Workload> {
        match &self.workload {
            ObservedWorkload::Present(workload) => Some(workload),
            ObservedWorkload::Unread | ObservedWorkload::Absent => None,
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
        let may_act = |name: &WorkloadName| {
            name.kind != WorkloadKind::CronJob || matches!(self.form, Form::Controller { creates_jobs: true, .. })
        };
        if !self.followed().is_some_and(may_act) {
            return PodStanding::Unrollable;
        }
        let (Some(pod), Some(workload)) = (&self.pod, self.workload()) else { return PodStanding::Unknown };
        if workload.metadata.deletion_timestamp.is_some() {
            return PodStanding::Unknown;
        }
        if !self.is_owned_by(workload) {
            return PodStanding::Detached;
        }
        let is_origin_read = self.origin.is_some() || workload.kind.origin_resource().is_none();
        match workload.has_made(&pod.metadata, self.own_template()).filter(|_| is_origin_read) {
            Some(true) => PodStanding::Current,
            Some(false) => PodStanding::Old,
            None => PodStanding::Unknown,
        }
    }

    /// The digest of the template that the pod was made from, if its origin shows it.
    pub fn own_template(&self) -> Option<Digest> {
        self.origin.as_ref()?.template
    }

    /// Whether the pod's template and the current one are the same, apart from reroll's own annotations.
    pub fn differs_only_by_the_stamp(&self) -> bool {
        let Some(workload) = self.workload() else { return false };
        let own = if workload.kind == WorkloadKind::StatefulSet {
            // Its ControllerRevisions are not read, so go by what the rollout recorded of the revision that it replaced.
            let base = workload.last_change().and_then(|change| change.base);
            base.filter(|base| self.pod.as_ref().and_then(Pod::revision) == Some(&base.revision))
                .map(|base| base.template)
        } else {
            self.origin.as_ref().and_then(|origin| origin.unstamped)
        };
        own == Some(workload.spec.template.unstamped)
    }

    /// The ReplicaSet or ControllerRevision that holds the template that the pod was made from.
    fn origin_name(&self) -> Option<OriginName> {
        OriginName::of(&self.pod.as_ref()?.metadata)
    }

    /// The Role allows no watch of the origin, so it is read again whenever something suggests that it has changed.
    pub fn wanted_origin(&self) -> Option<WantedOrigin> {
        let name = self.origin_name()?;
        let revision = self.workload().map(WorkloadRevision::of);
        let Some(origin) = &self.origin else { return Some(WantedOrigin { name, read_for: None, repeat: false }) };

        let has_a_working_owner = match self.workload() {
            Some(workload) => self.is_owned_by(workload) && workload.metadata.deletion_timestamp.is_none(),
            None => self.owning_workload().is_some() && !self.has_lost_its_workload(),
        };
        let may_be_adopted = !has_a_working_owner || self.is_workload_denied();
        if name.kind == RevisionKind::ReplicaSet && may_be_adopted {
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
            let uid = self.workload().map_or(&owner.uid, |workload| &workload.metadata.uid);
            return Some(Owner { uid: uid.clone(), ..owner.clone() });
        }
        let pod = &self.pod.as_ref()?.metadata;
        Some(Owner::pod(&pod.name, &pod.uid))
    }

    fn is_workload_denied(&self) -> bool {
        matches!(self.watch_health.trouble(&WatchSubject::Workload), Some(Trouble::Denied(_)))
    }
}
