//! Serves `/metrics` and `/healthz`, within limits that keep any client from using up the sidecar's memory.

use std::{
    collections::VecDeque,
    convert::Infallible,
    net::{Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use http::{Method, Request, Response, StatusCode, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::timeout,
};

use crate::model::backoff::Backoff;

const MAX_CONNECTIONS: usize = 16;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const DEADLINE: Duration = Duration::from_secs(5);

pub async fn serve(port: u16, registry: Arc<Registry>) {
    let listener = bind(port).await;
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Errors such as running out of file descriptors pass, but would make this loop spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // Close the oldest connection to make room, so that idle ones cannot block a scrape.
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS {
            open.pop_front().inspect(JoinHandle::abort);
        }
        open.push_back(tokio::spawn(answer(socket, Arc::clone(&registry))));
        // Gives the new connection its turn before a flood of others can push it out.
        tokio::task::yield_now().await;
    }
}

async fn answer(socket: TcpStream, registry: Arc<Registry>) {
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(respond(&request, &registry))));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    // A slow or broken client is no fault of the sidecar's, so nothing is logged.
    let _ = timeout(DEADLINE, connection).await;
}

/// Keeps trying, since the sidecar must not exit because its port is taken.
async fn bind(port: u16) -> TcpListener {
    let mut backoff = Backoff::default();
    loop {
        let any = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
        match TcpListener::bind::<&[std::net::SocketAddr]>(&any).await {
            Ok(listener) => return listener,
            Err(error) => tracing::warn!(
                "cannot serve metrics on port {port}: {error}. Set REROLL_METRICS_PORT to a free port, or to 0 to turn metrics off."
            ),
        }
        tokio::time::sleep(backoff.next_wait()).await;
    }
}

fn respond<B>(request: &Request<B>, registry: &Registry) -> Response<String> {
    let mut text = String::new();
    let (status, content_type) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => (StatusCode::METHOD_NOT_ALLOWED, "text/plain"),
        "/healthz" => {
            text.push_str("ok\n");
            (StatusCode::OK, "text/plain")
        }
        "/metrics" if encode(&mut text, registry).is_ok() => {
            (StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8")
        }
        _ => (StatusCode::NOT_FOUND, "text/plain"),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}
