//! The controller's process: one leader that serves many workloads. `decide::fleet` makes its decisions.
//!
//! | Part | Job |
//! |---|---|
//! | `election`, `store` | Who leads, and what the next leader must know |
//! | `engine`, `state` | The leader's loop, and what its tasks share |
//! | `order_queues`, `pace` | Carrying out its decisions, at a rate that the API server can bear |
//! | `scope`, `watches`, `sources` | What it serves, and observing that |
//! | `admission`, `certificate`, `copies` | Pinning: the webhook that every replica serves, and the copies |
//! | `notifications`, `metrics`, `endpoints`, `tenants` | Reporting |
//! | `webhook`, `message` | When a chat is told, and in which format |

mod admission;
mod certificate;
mod copies;
mod election;
pub mod endpoints;
mod engine;
pub mod message;
mod metrics;
mod notifications;
mod order_queues;
mod pace;
pub mod scope;
mod sources;
mod state;
mod store;
pub mod tenants;
mod watches;
pub mod webhook;

use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::signal::unix::{SignalKind, signal};

use self::{
    election::Election,
    endpoints::ReplicaStatus,
    engine::LeaderLoop,
    metrics::ControllerMetrics,
    scope::Scope,
    state::WatchTarget,
    store::RecordStore,
    watches::Standby,
    webhook::{Webhook, WebhookClient},
};
use crate::{
    k8s::{client::Api, connection::Buffers},
    model::clock::Time,
    policy::pinning::Pinning,
    runtime::{connect, server},
};

/// `status` asks about many pods at once.
const MAX_CONNECTIONS: usize = 256;
/// Beyond those of the scope: for the Leases of groups, and for Reloader's name patterns.
const EXTRA_WATCHES: usize = 1024;
/// The API server goes on calling a replica's webhook until it has heard that the pod is terminating.
const LAST_ADMISSIONS: Duration = Duration::from_secs(3);

/// Returns on SIGTERM or SIGINT.
pub async fn run(mut options: ControllerOptions, receiver: Option<WebhookClient>) -> io::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let (metrics, replica) = (ControllerMetrics::default(), ReplicaStatus::default());
    if options.metrics_port != 0 {
        tokio::spawn(server::serve(
            options.metrics_port,
            MAX_CONNECTIONS,
            endpoints::router(replica.clone(), metrics.registry()),
        ));
    }

    let (mut election, mut engine, pins) =
        (None, None, options.scope.rules.pinning != Pinning::Off && !options.scope.rules.is_a_dry_run);
    let working = async {
        let home = connect(options.namespace.as_deref(), 1, Buffers::Medium).await;
        let acting = connect(None, 1, Buffers::Medium).await;
        let watching = connect(None, WatchTarget::all(&options.scope).len(), Buffers::Medium).await;
        let extra_watching = connect(None, EXTRA_WATCHES, Buffers::Small).await;
        options.scope.spare_the_system_namespaces(&home.namespace);
        options.scope.log();
        let webhook = Webhook::start(receiver, metrics.clone());
        let context = Arc::new(Context {
            options,
            watching,
            extra_watching,
            acting,
            metrics,
            webhook,
            replica,
            installed: OnceLock::new(),
        });
        if pins {
            tokio::spawn(admission::serve(Arc::clone(&context), home.clone(), connect(None, 1, Buffers::Small).await));
        }
        loop {
            one_term(&context, &home, &mut election, &mut engine).await;
        }
    };
    tokio::select! {
        () = working => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let checkpoint = match engine {
        Some(engine) => Some(engine.wind_down().await),
        None => None,
    };
    if let Some(election) = election {
        election.resign(checkpoint).await;
    }
    if pins {
        tokio::time::sleep(LAST_ADMISSIONS).await;
    }
    Ok(())
}

/// Waits to become the leader, and leads for as long as it can. What a clean stop needs is left in the two slots.
async fn one_term(
    context: &Arc<Context>,
    home: &Api,
    election: &mut Option<Election>,
    engine: &mut Option<LeaderLoop>,
) {
    let store = RecordStore::open(home.clone(), &context.options.name).await;
    let election =
        election.insert(Election::new(home.clone(), &context.options, store.owner(), context.replica.clone()));
    let installed = *context.installed.get_or_init(|| store.installed());
    let mut standby = Standby::start(context, &store);
    let mut checkpoint = tokio::select! {
        checkpoint = election.win() => checkpoint,
        _ = standby.watches.join_next() => return pause_after_a_panic().await,
    };
    if store.installed() != installed {
        tracing::warn!("the key and the records were deleted, so any edit since a pod's start now counts as a change");
        checkpoint.until = installed;
    }
    tracing::info!("leading");
    tokio::select! {
        // A leader that was frozen must learn that its term is over before it does anything else.
        biased;
        () = election.hold() => tracing::warn!("no longer leading, since the Lease is gone or could not be renewed"),
        () = async { engine.insert(LeaderLoop::start(Arc::clone(context), standby, store, checkpoint).await).run().await } => {
            pause_after_a_panic().await;
        }
    }
    *engine = None;
}

async fn pause_after_a_panic() {
    tracing::error!("a task panicked, so the controller starts again from its records. Please report this bug.");
    tokio::time::sleep(election::POLL).await;
}

/// What the controller is started with.
pub struct ControllerOptions {
    /// Begins the name of each object that it keeps in its own namespace.
    pub name: String,
    /// Tells it from the other replicas.
    pub pod: String,
    pub namespace: Option<String>,
    pub scope: Scope,
    pub max_rollouts: Option<usize>,
    pub progress_deadline: Duration,
    pub metrics_port: u16,
}

/// What lasts from one term as the leader to the next.
struct Context {
    options: ControllerOptions,
    /// Each has connections of its own, so that hanging writes to workloads delay neither watches nor the Lease.
    watching: Api,
    /// However many watches the workloads ask for, they leave room for those of the scope.
    extra_watching: Api,
    acting: Api,
    metrics: ControllerMetrics,
    webhook: Webhook,
    replica: ReplicaStatus,
    /// When the first key that this process knew was made. It outlasts that key.
    installed: OnceLock<Time>,
}
