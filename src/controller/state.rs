//! What a replica's tasks share, which includes the watches that its scope needs and how each is doing.
//!
//! The tasks all run on one thread, so the lock is never contended.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::sync::{Notify, oneshot, watch};

use super::{
    scope::{NamespaceScope, Scope},
    tenants::TenantStatuses,
};
use crate::{
    argocd::lint,
    decide::fleet::{Fleet, ObjectKind, WorkloadKey},
    model::{
        clock::Time,
        digest::Digest,
        source::{Source, SourceKind},
    },
    runtime::server::HttpPage,
    workload::{RevisionKind, WorkloadKind},
};

pub struct LeaderState {
    pub fleet: Fleet,
    pub watches: ScopeWatches,
    pub scope: Scope,
    /// The controller's own namespace.
    pub home: String,
    pub tenants: TenantStatuses,
    /// The latest version of each source that the gate has yet to check.
    pub unchecked: BTreeMap<Source, PendingCheck>,
    /// When something was lately removed from a source that nobody watched yet. The source itself does not show that.
    pub removals: BTreeMap<Source, Time>,
    pub status_requests: Vec<StatusRequest>,
    /// The last JSON of each copy that was deleted under its pods, until its restoration begins.
    pub deleted_copies: Vec<(Source, Box<[u8]>)>,
}

impl LeaderState {
    /// Whether the leader follows the namespace, and has reconciled all that it has seen there.
    pub fn is_current_in(&self, namespace: &str) -> bool {
        self.fleet.has_caught_up_in(namespace) && self.watches.are_live_in(namespace)
    }
}

/// A version that the gate must check. Until then it is shut.
pub struct PendingCheck {
    pub version: String,
    pub input: lint::LintInput,
    /// Since when the source has waited for a check, of this version or an earlier one.
    pub since: Time,
}

/// Asks for the page of one pod. It is answered when its workload has been reconciled.
pub struct StatusRequest {
    pub key: WorkloadKey,
    pub pod: String,
    pub answer: oneshot::Sender<HttpPage>,
}

#[derive(Clone)]
pub struct SharedState {
    state: Arc<Mutex<LeaderState>>,
    changed: Arc<Notify>,
}

impl SharedState {
    pub fn new(fleet: Fleet, watches: ScopeWatches, scope: Scope, home: String) -> Self {
        let (tenants, unchecked, removals, status_requests, deleted_copies) = Default::default();
        let state =
            LeaderState { fleet, watches, scope, home, tenants, unchecked, removals, status_requests, deleted_copies };
        Self { state: Arc::new(Mutex::new(state)), changed: Arc::default() }
    }

    /// For what may give the engine something to do.
    pub fn with<T>(&self, change: impl FnOnce(&mut LeaderState) -> T) -> T {
        self.changed.notify_one();
        self.peek(change)
    }

    /// For what does not.
    pub fn peek<T>(&self, look: impl FnOnce(&mut LeaderState) -> T) -> T {
        look(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Object(ObjectKind),
    Source(SourceKind),
    Namespaces,
}

/// What one watch is for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchTarget {
    /// Empty for all.
    pub namespace: String,
    pub resource: Resource,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum WatchStatus {
    #[default]
    Starting,
    Live,
    Down,
    /// The role does not allow it, or the cluster has no such resource.
    Refused,
}

/// How one watch is doing.
#[derive(Default)]
pub struct WatchState {
    pub status: WatchStatus,
    pub has_begun_a_list: bool,
    /// What the list that is under way has shown so far. `None` in a first list, after which nothing can be forgotten.
    pub listed: Option<BTreeSet<Digest>>,
    /// The `NAMESPACE/NAME` up to which a first list has got.
    pub passed: String,
    /// The resource version up to which it has told all changes.
    pub reached: Option<i64>,
}

pub struct ScopeWatches {
    pub states: BTreeMap<WatchTarget, WatchState>,
    /// When a watch last came back after a failure. What it then told may have been old.
    pub recovered: Time,
    pub renewals: watch::Sender<()>,
}

impl Resource {
    pub fn group_and_name(self) -> (&'static str, &'static str) {
        match self {
            Self::Object(ObjectKind::Pod) => ("", "pods"),
            Self::Object(ObjectKind::Origin(kind)) => ("apps", kind.resource()),
            Self::Object(ObjectKind::Workload(kind)) => (kind.group(), kind.resource()),
            Self::Source(kind) => ("", kind.resource().unwrap_or_default()),
            Self::Object(ObjectKind::StoreStatus) => ("secrets-store.csi.x-k8s.io", "secretproviderclasspodstatuses"),
            Self::Object(ObjectKind::Job) => ("batch", "jobs"),
            Self::Namespaces => ("", "namespaces"),
        }
    }

    /// Whether a namespace can be served without it.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Source(_) | Self::Namespaces | Self::Object(ObjectKind::StoreStatus | ObjectKind::Job))
            || matches!(self, Self::Object(ObjectKind::Workload(kind)) if !kind.is_always_served())
    }
}

impl WatchTarget {
    pub fn all(scope: &Scope) -> Vec<Self> {
        let objects = [RevisionKind::ReplicaSet, RevisionKind::ControllerRevision].map(ObjectKind::Origin);
        let objects = WorkloadKind::ALL.map(ObjectKind::Workload).into_iter().chain(objects).chain([ObjectKind::Pod]);
        let sources = [SourceKind::ConfigMap, SourceKind::Secret].into_iter().filter(|kind| scope.reads(*kind));
        let mut resources: Vec<Resource> = objects.map(Resource::Object).chain(sources.map(Resource::Source)).collect();
        resources.extend(scope.rules.follows_stores.then_some(Resource::Object(ObjectKind::StoreStatus)));
        resources.extend(scope.rules.creates_jobs.then_some(Resource::Object(ObjectKind::Job)));
        let namespaces = match &scope.namespaces {
            NamespaceScope::Namespaces(names) => names.difference(&scope.rules.ignored_namespaces).cloned().collect(),
            NamespaceScope::Cluster | NamespaceScope::Selector(..) => vec![String::new()],
        };
        let in_namespace =
            |namespace: String| resources.iter().map(move |&resource| Self { namespace: namespace.clone(), resource });
        let of_the_namespaces = Self { namespace: String::new(), resource: Resource::Namespaces };
        namespaces.into_iter().flat_map(in_namespace).chain([of_the_namespaces]).collect()
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.is_empty() || self.namespace == namespace
    }

    pub fn concerns(&self, source: &Source) -> bool {
        self.resource == Resource::Source(source.kind) && self.covers(source.namespace.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for WatchTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.resource.group_and_name().1)
    }
}

/// Whether every `NAMESPACE/NAME` in the namespace comes before `key`. The sign after `/` is `0`.
fn is_past(key: &str, namespace: &str) -> bool {
    key.bytes().ge(namespace.bytes().chain(*b"0"))
}

impl ScopeWatches {
    pub fn new(targets: &[WatchTarget]) -> Self {
        Self {
            states: targets.iter().map(|target| (target.clone(), WatchState::default())).collect(),
            recovered: Time::EPOCH,
            renewals: watch::Sender::default(),
        }
    }

    /// Has each watch opened again. One whose connection has died looks alive for a minute, and a new leader's records
    /// would then be ahead of what it sees.
    pub fn renew(&mut self) {
        for watch in self.states.values_mut().filter(|watch| watch.status == WatchStatus::Live) {
            watch.status = WatchStatus::Starting;
        }
        self.renewals.send_replace(());
    }

    /// Whether all that a decision in this namespace rests on is being followed.
    pub fn are_live_in(&self, namespace: &str) -> bool {
        let works = |target: &WatchTarget, WatchState { status, passed, .. }: &WatchState| {
            *status == WatchStatus::Live
                || is_past(passed, namespace)
                || (*status == WatchStatus::Refused && target.resource.is_optional())
        };
        self.states.iter().all(|(target, watch)| !target.covers(namespace) || works(target, watch))
    }

    /// Whether each has opened, or has failed to.
    pub fn have_started(&self) -> bool {
        self.states.values().all(|watch| watch.status != WatchStatus::Starting)
    }

    /// Whether each has opened, or is refused. No object is then missing only because a watch is down.
    pub fn are_all_known(&self) -> bool {
        self.states.values().all(|watch| matches!(watch.status, WatchStatus::Live | WatchStatus::Refused))
    }

    /// Whether changes to the source are seen. `None` while its watch is expected back.
    pub fn follow(&self, source: &Source) -> Option<bool> {
        match self.states.iter().find(|(target, _)| target.concerns(source)).map(|(_, watch)| watch.status) {
            Some(WatchStatus::Live) => Some(true),
            Some(WatchStatus::Starting | WatchStatus::Down) => None,
            Some(WatchStatus::Refused) | None => Some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_known_once_the_list_has_left_it() {
        let known = |key| ["a", "a-b", "a0", "b"].into_iter().filter(|it| is_past(key, it)).collect::<Vec<_>>();
        assert_eq!(known("a-b/z"), [""; 0]);
        assert_eq!(known("a/z"), ["a-b"]);
        assert_eq!(known("a0/a"), ["a", "a-b"]);
        assert_eq!(known("b/z"), ["a", "a-b", "a0"]);
    }
}
