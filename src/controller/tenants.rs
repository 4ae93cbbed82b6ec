//! Tells each namespace how its workloads stand, on a Lease there. So `reroll status` needs no right anywhere else.
//!
//! The Lease has a status only for the pods of which there is something to say. For all others it has the resource
//! versions up to which everything has been reconciled. It is written after a change, and otherwise as a sign of life.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use kube::core::params::Patch;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    Context,
    endpoints::ServedScope,
    state::{LeaderState, SharedState},
};
use crate::{
    decide::{
        fleet::{ReconcileResult, WorkloadKey},
        input::{Wanted, WatchSubject},
        status::{ConfigStatus, ObjectStatus},
    },
    k8s::patch,
    model::{clock::Time, source::Source},
};

pub const LEASE: &str = "reroll-status";
pub const ANNOTATION: &str = "reroll/status";
/// `status` takes five minutes of silence to mean that the controller is gone.
const SIGN_OF_LIFE: Duration = Duration::from_mins(2);
/// Between two writes in one namespace, and between any two.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_millis(50));
const LONGEST_WRITE: Duration = Duration::from_secs(5);
/// An object's annotations hold 256 KiB.
const ROOM_FOR_WORKLOADS: usize = 200 << 10;
const UID_LENGTH: usize = 13;

/// Some like pods, by name, and their status.
type PodStatuses = Vec<(Vec<Arc<str>>, ConfigStatus)>;

/// What the Lease says.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NamespaceStatus {
    pub version: String,
    /// `NAMESPACE/NAME` of its pod.
    pub leader: String,
    pub time: Time,
    pub served: ServedScope,
    /// By resource, such as `pods`.
    pub reconciled: BTreeMap<String, i64>,
    /// Those that have been reconciled, by the start of their UIDs. A pod with no status here is current.
    pub workloads: BTreeMap<String, PodStatuses>,
}

fn short(uid: &str) -> &str {
    uid.get(..UID_LENGTH).unwrap_or(uid)
}

impl NamespaceStatus {
    /// As the leader's page would give it. `None` if the workload has not been reconciled.
    ///
    /// `resources` are those of the pod and of its workload. `sources` are what that watches.
    pub fn of_a_pod(&self, uid: &str, pod: &str, resources: [&str; 2], sources: &[Source]) -> Option<ConfigStatus> {
        let object = |resource: &str| ObjectStatus {
            version: self.reconciled.get(resource).copied(),
            heard: Some(self.time),
            is_refused: false,
        };
        let own = self.workloads.get(short(uid))?.iter().find(|(pods, _)| pods.iter().any(|name| **name == *pod));
        let mut status = own.map_or_else(
            || ConfigStatus {
                version: self.version.clone(),
                is_assessed: true,
                objects: sources
                    .iter()
                    .map(|it| (it.to_string(), object(it.kind.resource().unwrap_or_default())))
                    .collect(),
                ..ConfigStatus::default()
            },
            |(_, status)| status.clone(),
        );
        for known in status.objects.values_mut() {
            known.heard = known.heard.map(|_| self.time);
        }
        let subjects = [WatchSubject::Pod, WatchSubject::Workload].into_iter().zip(resources);
        status.objects.extend(subjects.map(|(subject, resource)| (subject.to_string(), object(resource))));
        Some(status)
    }
}

/// What the leader has to say in each namespace.
#[derive(Default)]
pub struct TenantStatuses {
    namespaces: BTreeMap<Arc<str>, Tenant>,
    news: Arc<Notify>,
}

#[derive(Default)]
struct Tenant {
    workloads: BTreeMap<Arc<str>, PodStatuses>,
    written: Time,
    has_news: bool,
}

impl Tenant {
    fn due(&self) -> Time {
        self.written + if self.has_news { PAUSES.0 } else { SIGN_OF_LIFE }
    }
}

/// Whether [`NamespaceStatus::of_a_pod`] would say as much without it.
fn is_plain(status: &ConfigStatus) -> bool {
    let ConfigStatus { version, objects, .. } = status.clone();
    let is_read = objects.values().all(|object| object.version.is_some() && !object.is_refused);
    let is_local = status.sources().all(|source| source.namespace.is_none());
    is_read && is_local && *status == ConfigStatus { version, objects, is_assessed: true, ..ConfigStatus::default() }
}

impl TenantStatuses {
    /// `result` is `None` if the workload is not served.
    pub fn note(&mut self, key: &WorkloadKey, result: Option<&ReconcileResult>) {
        let tenant = match result {
            Some(_) => self.namespaces.entry(Arc::clone(&key.namespace)).or_default(),
            None if let Some(tenant) = self.namespaces.get_mut(&key.namespace) => tenant,
            None => return,
        };
        let was_served = tenant.workloads.remove(&key.uid).is_some();
        if let Some(result) = result.filter(|result| !result.is_waiting) {
            // Only the status shows which sources a name pattern has found.
            let may_be_plain = result.extra_watches == Wanted::default();
            let telling = result.statuses.iter().filter(|it| !(may_be_plain && is_plain(&it.status)));
            tenant
                .workloads
                .insert(Arc::clone(&key.uid), telling.map(|it| (it.pods.clone(), it.status.clone())).collect());
        }
        if (was_served || result.is_some()) && !std::mem::replace(&mut tenant.has_news, true) {
            self.news.notify_one();
        }
    }
}

/// The status that has been due for the longest, or else when the next one is.
fn next_due(state: &mut LeaderState, context: &Context, now: Time) -> Result<(Arc<str>, NamespaceStatus), Time> {
    let due = |namespace: &str, tenant: &Tenant| {
        if tenant.due() > now || state.is_current_in(namespace) { tenant.due() } else { now + PAUSES.0 }
    };
    let next = state.tenants.namespaces.iter().map(|(namespace, tenant)| (due(namespace, tenant), namespace));
    let (due, namespace) = next.min().ok_or(now + SIGN_OF_LIFE)?;
    if due > now {
        return Err(due);
    }
    let namespace = Arc::clone(namespace);
    let tenant = state.tenants.namespaces.entry(Arc::clone(&namespace)).or_default();
    (tenant.written, tenant.has_news) = (now, false);
    let status = status_of(&namespace, state, context, now);
    Ok((namespace, status))
}

/// It holds only while the leader [is current](LeaderState::is_current_in) there.
pub(super) fn status_of(namespace: &str, state: &LeaderState, context: &Context, now: Time) -> NamespaceStatus {
    let LeaderState { fleet, watches, tenants, home, .. } = state;
    let (mut workloads, mut room) = (BTreeMap::new(), ROOM_FOR_WORKLOADS);
    for (uid, statuses) in tenants.namespaces.get(namespace).into_iter().flat_map(|tenant| &tenant.workloads) {
        // A workload that finds no room is unknown to the tenant.
        if let Some(left) = room.checked_sub(UID_LENGTH + 4 + json!(statuses).to_string().len()) {
            room = left;
            workloads.insert(short(uid).to_owned(), statuses.clone());
        }
    }
    let reached = watches.states.iter().filter(|(target, _)| target.covers(namespace));
    NamespaceStatus {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        leader: format!("{home}/{}", context.options.pod),
        time: now,
        served: ServedScope::seen_from(namespace, fleet, &context.options),
        reconciled: reached
            .filter_map(|(target, watch)| Some((target.resource.group_and_name().1.to_owned(), watch.reached?)))
            .collect(),
        workloads,
    }
}

/// Never returns.
pub(super) async fn publish(context: Arc<Context>, shared: SharedState) {
    let (news, mut refused) = (shared.peek(|state| Arc::clone(&state.tenants.news)), BTreeSet::new());
    loop {
        let (namespace, status) = match shared.peek(|state| next_due(state, &context, Time::now())) {
            Ok(due) => due,
            Err(next) => {
                let _ = timeout(next.since(Time::now()).min(SIGN_OF_LIFE), news.notified()).await;
                // An edit's patch goes first.
                sleep(PAUSES.1 * 4).await;
                continue;
            }
        };
        let metadata = json!({"name": LEASE, "annotations": {ANNOTATION: json!(status).to_string()}});
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
        let api = context.acting.within(&namespace);
        let request = api.resource("coordination.k8s.io", "leases");
        let request = request.patch_metadata(LEASE, &patch::params().force(), &Patch::Apply(lease));
        let outcome = timeout(LONGEST_WRITE, api.bytes(request)).await;
        if let Ok(Err(error)) = &outcome
            && !status.workloads.is_empty()
            && refused.insert(Arc::clone(&namespace))
        {
            tracing::warn!(%namespace, "its tenants get no status, since lease/{LEASE} cannot be written: {error}");
        }
        shared.peek(|state| {
            let tenants = &mut state.tenants.namespaces;
            if tenants.get(&namespace).is_some_and(|tenant| tenant.workloads.is_empty() && !tenant.has_news) {
                tenants.remove(&namespace);
            }
        });
        sleep(PAUSES.1).await;
    }
}
