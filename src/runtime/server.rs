//! Serves `/metrics` and the other pages, within limits that keep any client from using up the memory.
//!
//! The metrics that the sidecar and the controller have in the same form are registered here.

use std::{
    collections::VecDeque,
    convert::Infallible,
    net::{Ipv4Addr, Ipv6Addr},
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use http::{Method, Request, Response, StatusCode, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::timeout,
};

use crate::model::{backoff::Backoff, notice::Reason};

const MAX_REQUEST_BYTES: usize = 16 << 10;
const DEADLINE: Duration = Duration::from_secs(5);

/// Gives the page at a path.
pub type Router = Arc<dyn Fn(&str) -> Pin<Box<dyn Future<Output = HttpPage> + Send>> + Send + Sync>;

pub async fn serve(port: u16, max_connections: usize, router: Router) {
    let advice = "Set REROLL_METRICS_PORT to a free port, or to 0 to turn metrics off.";
    accept(bind(port, "metrics", advice).await, max_connections, |socket| answer(socket, Arc::clone(&router))).await;
}

/// Gives each connection a task of its own.
pub async fn accept<F>(listener: TcpListener, max_connections: usize, answer: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Errors such as running out of file descriptors pass, but would make this loop spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // Close the oldest connection to make room, so that idle ones cannot block a scrape.
        open.retain(|connection| !connection.is_finished());
        if open.len() == max_connections {
            open.pop_front().inspect(JoinHandle::abort);
        }
        open.push_back(tokio::spawn(answer(socket)));
        // Gives the new connection its turn before a flood of others can push it out.
        tokio::task::yield_now().await;
    }
}

async fn answer(socket: TcpStream, router: Router) {
    let service = service_fn(|request: Request<_>| {
        let page = [Method::GET, Method::HEAD].contains(request.method()).then(|| router(request.uri().path()));
        async {
            let page = match page {
                Some(page) => page.await,
                None => HttpPage::plain(StatusCode::METHOD_NOT_ALLOWED, ""),
            };
            Ok::<_, Infallible>(respond(page))
        }
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    // A slow or broken client is no fault of the sidecar's, so nothing is logged.
    let _ = timeout(DEADLINE, connection).await;
}

/// Keeps trying, since the sidecar must not exit because its port is taken.
pub async fn bind(port: u16, what: &str, advice: &str) -> TcpListener {
    let mut backoff = Backoff::default();
    loop {
        let any = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
        match TcpListener::bind::<&[std::net::SocketAddr]>(&any).await {
            Ok(listener) => return listener,
            Err(error) => tracing::warn!("cannot serve {what} on port {port}: {error}. {advice}"),
        }
        tokio::time::sleep(backoff.next_wait()).await;
    }
}

pub fn respond(HttpPage { status, content_type, text }: HttpPage) -> Response<String> {
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

pub struct HttpPage {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub text: String,
}

impl HttpPage {
    pub fn plain(status: StatusCode, text: &str) -> Self {
        Self { status, content_type: "text/plain", text: text.to_owned() }
    }

    pub fn json(value: &impl serde::Serialize) -> Self {
        Self { status: StatusCode::OK, content_type: "application/json", text: serde_json::json!(value).to_string() }
    }

    /// `/metrics`, `/healthz`, or no page.
    pub fn usual(path: &str, registry: &Registry) -> Self {
        let mut text = String::new();
        match path {
            "/healthz" => Self::plain(StatusCode::OK, "ok\n"),
            "/metrics" if encode(&mut text, registry).is_ok() => Self {
                status: StatusCode::OK,
                content_type: "application/openmetrics-text; version=1.0.0; charset=utf-8",
                text,
            },
            _ => Self::plain(StatusCode::NOT_FOUND, ""),
        }
    }
}

pub type Label = [(&'static str, String); 1];

/// With the metrics that the sidecar and the controller have in the same form.
pub fn new_registry(rollouts: &Counter, failures: &Family<Label, Counter>, contact: &Family<Label, Gauge>) -> Registry {
    let build = Family::<Label, Gauge>::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION").to_owned())]).set(1);
    // A counter that first appears at 1 hides that first step from `increase()`.
    for reason in Reason::WARNINGS {
        failures.get_or_create(&[("reason", reason.name())]).inc_by(0);
    }

    let mut registry = Registry::with_prefix("reroll");
    registry.register("build_info", "The version of reroll", build);
    registry.register("rollouts", "Rollouts that this process started", rollouts.clone());
    registry.register("failures", "Warnings and failed retries, by Event reason", failures.clone());
    registry.register(
        "watch_last_contact_seconds",
        "Unix time at which a watch last heard from the API server",
        contact.clone(),
    );
    registry
}
