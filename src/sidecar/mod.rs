//! The sidecar's process. It stays up through any fault, since a crashed sidecar makes its pod NotReady.

mod act;
mod engine;
mod files;
pub mod metrics;
mod observers;
pub mod ready;
mod server;
mod store;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};

use self::{engine::Engine, metrics::Metrics};
use crate::{
    k8s::{client::Api, events},
    model::{
        backoff::Backoff,
        notice::{Notice, Reason},
        objects::Annotations,
    },
};

pub const METRICS_PORT: u16 = 9736;
pub const STATE_DIR: &str = "/var/run/reroll";

/// A rollout can end the very pod that started it. This lets the Event get out, and takes no time if none is waiting.
const LAST_EVENTS: Duration = Duration::from_millis(500);
const EVENT_QUEUE: usize = 256;

pub struct Options {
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

/// Returns on SIGTERM or SIGINT.
pub async fn run(options: Options) -> io::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let metrics = Metrics::default();
    if options.metrics_port != 0 {
        tokio::spawn(server::serve(options.metrics_port, metrics.registry()));
    }
    let mut poster = JoinSet::new();
    tokio::select! {
        () = supervise(Arc::new(options), metrics, &mut poster) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let _ = timeout(LAST_EVENTS, poster.join_next()).await;
    Ok(())
}

async fn supervise(options: Arc<Options>, metrics: Metrics, poster: &mut JoinSet<()>) {
    let api = if options.standalone.is_some() { None } else { Some(connect(options.namespace.as_deref()).await) };
    let (events, queue) = mpsc::channel(EVENT_QUEUE);
    if let Some(api) = &api {
        poster.spawn(events::post_all(api.clone(), options.pod.clone(), queue));
    }
    let mut faults: Vec<Notice> =
        options.faults.iter().map(|fault| Notice::once(Reason::SidecarFault, fault)).collect();
    let mut backoff = Backoff::default();
    loop {
        let engine = Engine {
            options: Arc::clone(&options),
            api: api.clone(),
            metrics: metrics.clone(),
            events: events.clone(),
            faults,
        };
        // In a set, so that the task ends when this future is dropped.
        let mut running = JoinSet::from_iter([engine.run()]);
        running.join_next().await;
        let message = format!(
            "A task in the sidecar of {} panicked, and it carries on from its baseline. Please report this with its log.",
            options.pod
        );
        faults = vec![Notice::once(Reason::SidecarFault, &message)];
        sleep(backoff.next_wait()).await;
    }
}

async fn connect(namespace: Option<&str>) -> Api {
    let mut backoff = Backoff::default();
    loop {
        let config = kube::Config::infer().await.map_err(|error| error.to_string());
        match config.and_then(|config| Api::new(config, namespace).map_err(|error| error.to_string())) {
            Ok(api) => return api,
            Err(error) => tracing::error!(
                "cannot find the API server or a token: {error}. Give the sidecar a token, as reroll inject does."
            ),
        }
        sleep(backoff.next_wait()).await;
    }
}
