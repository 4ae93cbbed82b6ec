//! The controller's pages. Besides its own metrics and probes, they tell `reroll status` what a sidecar's would.
//!
//! | Path | Page |
//! |---|---|
//! | `/readyz` | Whether it has read the cluster and can take part in the election, and a leader has been at work since its start |
//! | `/scope` | What it serves, as JSON. Only the leader answers |
//! | `/namespaces/NAMESPACE` | What the tenants' Lease there would say now. Only the leader answers |
//! | `/pods/NAMESPACE/NAME` | The pod's status, as a sidecar's `/status` has it. Only the leader answers |
//! | `/pods/NAMESPACE/cronjob/NAME` | The same for a CronJob's last run |

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::StatusCode;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use super::{
    Context, ControllerOptions,
    state::{LeaderState, SharedState, StatusRequest},
    tenants,
};
use crate::{
    decide::{
        fleet::{Fleet, records::Checkpoint},
        input::WatchSubject,
        status::{ConfigStatus, ObjectStatus},
    },
    model::clock::Time,
    policy::{defaults::AllDefaults, form::ScopeRules},
    runtime::server::{HttpPage, Router},
};

/// A replica that has not reached its Lease for this long is not ready.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// The page at `/scope`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServedScope {
    /// `None` for all.
    pub namespaces: Option<BTreeSet<String>>,
    #[serde(flatten)]
    pub rules: ScopeRules,
    pub progress_deadline: Option<Duration>,
    pub defaults: AllDefaults,
}

impl ServedScope {
    pub(super) fn of(fleet: &Fleet, options: &ControllerOptions) -> Self {
        Self {
            namespaces: fleet.selected().cloned(),
            rules: options.scope.rules.clone(),
            progress_deadline: Some(options.progress_deadline),
            defaults: fleet.defaults.clone(),
        }
    }

    /// Without the name of any other namespace.
    pub(super) fn seen_from(namespace: &str, fleet: &Fleet, options: &ControllerOptions) -> Self {
        let only_it = |names: &BTreeSet<String>| names.get(namespace).into_iter().cloned().collect();
        let mut rules = options.scope.rules.clone();
        for names in [&mut rules.ignored_namespaces, &mut rules.annotated_only, &mut rules.never_pinned] {
            *names = only_it(names);
        }
        Self {
            namespaces: fleet.selected().map(only_it),
            rules,
            progress_deadline: Some(options.progress_deadline),
            defaults: fleet.defaults.seen_from(namespace),
        }
    }

    pub fn serves(&self, namespace: &str) -> bool {
        self.rules.serves(self.namespaces.as_ref(), namespace)
    }
}

/// Whether this replica reaches its Lease, and what it knows as the leader. The pages are made from it.
#[derive(Clone, Default)]
pub struct ReplicaStatus(Arc<Mutex<ReplicaState>>);

#[derive(Default)]
struct ReplicaState {
    last_contact: Option<Instant>,
    /// It stays set through a change of leader, or the admission webhook would lose its endpoints then.
    has_seen_a_leader: bool,
    /// Until then an upgrade must not stop the leader, since this replica could not act at once.
    has_read_the_cluster: bool,
    /// Set while this replica leads.
    leader: Option<(SharedState, Arc<Context>)>,
}

impl ReplicaStatus {
    fn lock(&self) -> MutexGuard<'_, ReplicaState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_contact(&self) {
        self.lock().last_contact = Some(Instant::now());
    }

    /// This replica or another one is at work.
    pub fn note_a_leader(&self) {
        self.lock().has_seen_a_leader = true;
    }

    pub fn note_a_warm_cache(&self) {
        self.lock().has_read_the_cluster = true;
    }

    /// `None` unless this replica leads, and has loaded the records.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        let (shared, _) = self.lock().leader.clone()?;
        // This wakes the engine, so the next checkpoint is recent even if nothing happens in the cluster.
        Some(shared.with(|state| state.fleet.shards.checkpoint()))
    }

    pub(super) fn set_leader(&self, leader: Option<(SharedState, Arc<Context>)>) {
        self.lock().leader = leader;
    }
}

pub fn router(replica: ReplicaStatus, registry: Arc<Registry>) -> Router {
    Arc::new(move |path| Box::pin(page(path.to_owned(), replica.clone(), Arc::clone(&registry))))
}

async fn page(path: String, replica: ReplicaStatus, registry: Arc<Registry>) -> HttpPage {
    let is_ready = replica.lock().last_contact.is_some_and(|contact| contact.elapsed() < LONGEST_SILENCE);
    let has_seen_a_leader = replica.lock().has_seen_a_leader;
    let has_read_the_cluster = replica.lock().has_read_the_cluster;
    let leader = replica.lock().leader.clone();
    match (path.split('/').collect::<Vec<_>>().as_slice(), leader) {
        (["", "readyz"], _) if is_ready && !has_seen_a_leader => unavailable("no leader is at work yet"),
        (["", "readyz"], _) if is_ready && !has_read_the_cluster => unavailable("it is reading the cluster"),
        (["", "readyz"], _) if is_ready => HttpPage::plain(StatusCode::OK, "ok\n"),
        (["", "readyz"], _) => unavailable("it cannot reach its Lease"),
        (["", "scope" | "pods" | "namespaces", ..], None) => unavailable("this replica does not lead"),
        (["", "scope"], Some((shared, context))) => {
            // Until then it may not know of a suspension.
            let served = |state: &mut LeaderState| {
                state.watches.have_started().then(|| ServedScope::of(&state.fleet, &context.options))
            };
            shared.peek(served).map_or_else(|| unavailable("it is reading the cluster"), |it| HttpPage::json(&it))
        }
        (["", "namespaces", namespace], Some((shared, context))) => {
            let status = |state: &mut LeaderState| {
                state.is_current_in(namespace).then(|| tenants::status_of(namespace, state, &context, Time::now()))
            };
            shared.peek(status).map_or_else(|| unavailable("it is at work there"), |it| HttpPage::json(&it))
        }
        (["", "pods", namespace, pod @ ..], Some((shared, _))) => ask(&shared, namespace, &pod.join("/")).await,
        _ => HttpPage::usual(&path, &registry),
    }
}

fn unavailable(why: &str) -> HttpPage {
    HttpPage::plain(StatusCode::SERVICE_UNAVAILABLE, &format!("{why}\n"))
}

pub fn not_served() -> HttpPage {
    HttpPage::plain(StatusCode::NOT_FOUND, "the controller does not serve that pod\n")
}

async fn ask(shared: &SharedState, namespace: &str, pod: &str) -> HttpPage {
    let (answer, answered) = oneshot::channel();
    let is_known = shared.with(|state| {
        state.status_requests.retain(|request| !request.answer.is_closed());
        let key = state.fleet.ask_about(namespace, pod);
        state.status_requests.extend(key.clone().map(|key| StatusRequest { key, pod: pod.to_owned(), answer }));
        key.is_some() || !state.watches.are_live_in(namespace)
    });
    match timeout(LONGEST_WAIT, answered).await {
        Ok(Ok(page)) => page,
        _ if is_known => unavailable("the controller is not watching that namespace now; see its log"),
        _ => not_served(),
    }
}

pub fn pod_page(status: &ConfigStatus, pod_version: &str) -> HttpPage {
    let mut status = status.clone();
    let pod = ObjectStatus { version: pod_version.parse().ok(), heard: Some(Time::now()), is_refused: false };
    status.objects.insert(WatchSubject::Pod.to_string(), pod);
    HttpPage::json(&status)
}
