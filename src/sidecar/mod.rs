//! The sidecar's process. It stays up through any fault, since a crashed sidecar makes its pod NotReady.

mod engine;
mod files;
mod http_reload;
mod metrics;
mod observers;
mod signal_reload;
pub mod startup;
pub mod state_dir;
#[cfg(test)]
mod tests;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};

use self::{engine::SidecarLoop, metrics::SidecarMetrics};
use crate::{
    k8s::client::Api,
    k8s::connection::Buffers,
    model::{
        backoff::Backoff,
        meta::Annotations,
        notice::{Notice, Reason},
    },
    policy::MAX_SOURCES,
    runtime::{
        connect, events,
        server::{self, HttpPage, Router},
    },
};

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
    let metrics = SidecarMetrics::default();
    if options.metrics_port != 0 {
        tokio::spawn(server::serve(options.metrics_port, MAX_CONNECTIONS, router(metrics.clone())));
    }
    let mut poster = JoinSet::new();
    let working = async {
        let api = if options.standalone.is_some() {
            None
        } else {
            Some(connect(options.namespace.as_deref(), MOST_WATCHES, Buffers::Small).await)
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

fn router(metrics: SidecarMetrics) -> Router {
    let registry = metrics.registry();
    Arc::new(move |path| {
        let page = if path == "/status" { HttpPage::json(&metrics.status()) } else { HttpPage::usual(path, &registry) };
        Box::pin(std::future::ready(page))
    })
}

/// Never returns. The task that posts Events goes in `poster`, so that it can finish after this is dropped.
async fn work(options: Arc<SidecarOptions>, api: Option<Api>, metrics: SidecarMetrics, poster: &mut JoinSet<()>) {
    let (events, queue) = mpsc::channel(EVENT_QUEUE);
    if let Some(api) = &api {
        poster.spawn(events::post_all(api.clone(), options.pod.clone(), queue));
    }
    let faults = options.faults.iter().map(|fault| Notice::once(Reason::SidecarFault, fault)).collect();
    let start_engine = |faults| {
        let (options, api, metrics, events) = (Arc::clone(&options), api.clone(), metrics.clone(), events.clone());
        SidecarLoop { options, api, metrics, events, faults }.run()
    };
    supervise(&options.pod, faults, start_engine).await;
}

/// What the sidecar is started with.
pub struct SidecarOptions {
    pub pod: String,
    pub namespace: Option<String>,
    pub state_dir: PathBuf,
    pub metrics_port: u16,
    pub progress_deadline: Duration,
    /// Settings from flags, as annotations. With them the sidecar uses no API.
    pub standalone: Option<Annotations>,
    /// What was wrong with the command line.
    pub faults: Vec<String>,
}

/// Runs the task that `start` makes, and a new one whenever it ends. Never returns.
///
/// A task gets the faults to report: `faults` for the first one, and for each later one the panic before it.
async fn supervise<Task>(pod: &str, mut faults: Vec<Notice>, mut start: impl FnMut(Vec<Notice>) -> Task)
where
    Task: Future<Output: Send> + Send + 'static,
{
    let message = format!(
        "A task in the sidecar of {pod} panicked. The sidecar continues from its saved baseline. \
         Please report this bug, with the sidecar's log."
    );
    let mut backoff = Backoff::default();
    loop {
        // In a set, so that the task ends when this future is dropped.
        let mut running = JoinSet::from_iter([start(faults)]);
        running.join_next().await;
        faults = vec![Notice::once(Reason::SidecarFault, &message)];
        sleep(backoff.next_wait()).await;
    }
}
