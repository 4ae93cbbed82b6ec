//! The controller's process: one leader that serves many workloads. `decide::fleet` makes its decisions.
//!
//! | Part | Job |
//! |---|---|
//! | `election`, `store` | Who leads, and what the next leader must know |
//! | `engine`, `state`, `context` | The leader's loop, and what its tasks share |
//! | `topics`, `feeds`, `sources`, `errands` | Observing |
//! | `actions` | Carrying out orders |
//! | `events`, `webhook`, `metrics`, `site` | Telling |

mod actions;
mod context;
mod election;
mod engine;
mod errands;
mod events;
mod feeds;
mod metrics;
pub mod options;
pub mod site;
mod sources;
mod state;
mod store;
mod topics;
pub mod webhook;

use std::{
    io,
    sync::{Arc, OnceLock},
};

use tokio::signal::unix::{SignalKind, signal};

use self::{
    context::Context,
    election::Election,
    engine::Engine,
    metrics::Metrics,
    options::ControllerOptions,
    site::Desk,
    store::Store,
    webhook::{Webhook, WebhookClient},
};
use crate::{
    k8s::client::Api,
    runtime::{connect, server},
};

/// `status` asks about many pods at once.
const MAX_CONNECTIONS: usize = 256;
/// Beyond those of the scope: for the Leases of groups, and for Reloader's name patterns.
const SPARE_WATCHES: usize = 1024;

/// Returns on SIGTERM or SIGINT.
pub async fn run(options: ControllerOptions, receiver: Option<WebhookClient>) -> io::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let (metrics, desk) = (Metrics::default(), Desk::default());
    if options.metrics_port != 0 {
        tokio::spawn(server::serve(
            options.metrics_port,
            MAX_CONNECTIONS,
            site::site(desk.clone(), metrics.registry()),
        ));
    }

    let (mut election, mut engine) = (None, None);
    let working = async {
        let (namespace, watches) = (options.namespace.as_deref(), topics::Topic::all(&options).len() + SPARE_WATCHES);
        let (home, acting, watching) =
            (connect(namespace, 1).await, connect(None, 1).await, connect(None, watches).await);
        let webhook = Webhook::start(receiver, metrics.clone());
        let context =
            Arc::new(Context { options, watching, acting, metrics, webhook, desk, installed: OnceLock::new() });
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
    Ok(())
}

/// Waits to become the leader, and leads for as long as it can. What a clean stop needs is left in the two slots.
async fn one_term(context: &Arc<Context>, home: &Api, election: &mut Option<Election>, engine: &mut Option<Engine>) {
    let ControllerOptions { name, pod, .. } = &context.options;
    let store = Store::open(home.clone(), name).await;
    let election = election.insert(Election::new(home.clone(), name, pod, store.owner(), context.desk.clone()));
    let installed = *context.installed.get_or_init(|| store.installed());
    let mut checkpoint = election.win().await;
    if store.installed() != installed {
        tracing::warn!("the key and the records were deleted, so any edit since a pod's start now counts as a change");
        checkpoint.until = installed;
    }
    tracing::info!("leading");
    tokio::select! {
        // A leader that was frozen must learn that its term is over before it does anything else.
        biased;
        () = election.hold() => tracing::warn!("no longer leading, since the Lease is gone or could not be renewed"),
        () = async { engine.insert(Engine::start(Arc::clone(context), store, checkpoint).await).run().await } => {
            tracing::error!("a task panicked, so the controller starts again from its records. Please report this bug.");
            tokio::time::sleep(election::POLL).await;
        }
    }
    *engine = None;
}
