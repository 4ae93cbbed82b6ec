//! The sidecar's process. It stays up through any fault, since a crashed sidecar makes its pod NotReady.

mod act;
mod engine;
mod files;
mod local;
mod metrics;
mod options;
mod preparations;
pub mod ready;
pub mod startup;
mod store;
mod supervisor;
#[cfg(test)]
mod tests;

use std::{io, sync::Arc, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
    time::timeout,
};

use self::{engine::Engine, metrics::Metrics, supervisor::supervise};
use crate::{
    k8s::client::Api,
    model::notice::{Notice, Reason},
    policy::MAX_SOURCES,
    runtime::{
        connect, events,
        server::{self, HttpPage, Router},
    },
};

pub use self::options::SidecarOptions;

pub const STATE_DIR: &str = "/var/run/reroll";

/// A rollout can end the very pod that started it. This lets the Event get out, and takes no time if none is waiting.
const LAST_EVENTS: Duration = Duration::from_millis(500);
const MAX_CONNECTIONS: usize = 16;
const EVENT_QUEUE: usize = 256;
/// Enough for the most sources that a pod may have, and all else that is watched.
const MOST_WATCHES: usize = MAX_SOURCES + 16;

/// Returns on SIGTERM or SIGINT.
pub async fn run(options: SidecarOptions) -> io::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let metrics = Metrics::default();
    if options.metrics_port != 0 {
        tokio::spawn(server::serve(options.metrics_port, MAX_CONNECTIONS, site(metrics.clone())));
    }
    let mut poster = JoinSet::new();
    let working = async {
        let api = if options.standalone.is_some() {
            None
        } else {
            Some(connect(options.namespace.as_deref(), MOST_WATCHES).await)
        };
        work(Arc::new(options), api, metrics, &mut poster).await;
    };
    tokio::select! {
        () = working => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let _ = timeout(LAST_EVENTS, poster.join_next()).await;
    Ok(())
}

fn site(metrics: Metrics) -> Router {
    let registry = metrics.registry();
    Arc::new(move |path| {
        let page = if path == "/status" { HttpPage::json(&metrics.status()) } else { HttpPage::usual(path, &registry) };
        Box::pin(std::future::ready(page))
    })
}

/// Never returns. The task that posts Events goes in `poster`, so that it can finish after this is dropped.
async fn work(options: Arc<SidecarOptions>, api: Option<Api>, metrics: Metrics, poster: &mut JoinSet<()>) {
    let (events, queue) = mpsc::channel(EVENT_QUEUE);
    if let Some(api) = &api {
        poster.spawn(events::post_all(api.clone(), options.pod.clone(), queue));
    }
    let faults = options.faults.iter().map(|fault| Notice::once(Reason::SidecarFault, fault)).collect();
    let start_engine = |faults| {
        let (options, api, metrics, events) = (Arc::clone(&options), api.clone(), metrics.clone(), events.clone());
        Engine { options, api, metrics, events, faults }.run()
    };
    supervise(&options.pod, faults, start_engine).await;
}
