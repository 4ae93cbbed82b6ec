//! Builds HTTP clients from kube's parts. kube's ready-made client speaks no HTTP/2, and has no setting for its buffers.
//!
//! Over HTTP/2 all watches share one connection, and pings show that it is alive. If the server or something before it
//! offers only HTTP/1.1, each watch has a connection of its own.

use std::time::Duration;

use http::{HeaderValue, header::USER_AGENT};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Builder, Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use super::{
    error::SetupError,
    proxy::{self, Dialer},
};

/// The least that hyper allows. A reply's headers must fit in it, and the API server caps its warnings at about half.
const SMALL_READ_BUFFER: usize = 8 << 10;
/// Linux doubles this, and charges what waits in it to the container's memory limit.
const SMALL_SOCKET_BUFFER: usize = 32 << 10;
/// How much of one reply the server may send before it has been read.
const SMALL_STREAM_WINDOW: u32 = 32 << 10;
/// The API server allows this many requests at once on a connection. Replies that wait to be read fill their own windows,
/// and must never fill the connection's.
const MOST_STREAMS: u32 = 100;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const PING_INTERVAL: Duration = Duration::from_secs(45);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// An HTTP/2 connection that has died is closed within this time.
pub const LONGEST_SILENCE: Duration = PING_INTERVAL.saturating_add(PING_TIMEOUT);

/// How much a connection may hold that has arrived and has not been read yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Buffers {
    /// Fastest. After one large object, hyper keeps 400 KB for the connection, and Linux allows it several MB.
    Growing,
    /// For a process with many watches and a memory limit.
    Small,
}

/// Makes clients that share their credentials and TLS setup, and no connection. None connects before its first request.
///
/// They never retry. kube's retries take minutes, and would act on what was true before them.
pub fn clients(mut config: kube::Config, buffers: Buffers, count: usize) -> Result<Vec<kube::Client>, SetupError> {
    // kube loads the system's roots even for a plain URL, such as that of `kubectl proxy`. The image has none.
    if config.cluster_url.scheme_str() == Some("http") {
        config.root_cert.get_or_insert_default();
    }
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("reroll/", env!("CARGO_PKG_VERSION")))));
    let layers = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from);
    let (connector, http) = (connector(&config, buffers)?, http(buffers));
    let client = |_| {
        let service = layers.service(http.build::<_, Body>(connector.clone()));
        kube::Client::new(service, &config.default_namespace)
    };
    Ok((0..count).map(client).collect())
}

fn connector(config: &kube::Config, buffers: Buffers) -> Result<HttpsConnector<Dialer>, SetupError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // Requests share the connection, and a small frame must not wait for the acknowledgement of another.
    tcp.set_nodelay(true);
    tcp.set_recv_buffer_size((buffers == Buffers::Small).then_some(SMALL_SOCKET_BUFFER));

    let trust = config.rustls_client_config()?;
    let dialer = match &config.proxy_url {
        Some(url) => proxy::through(url, HttpsConnector::from((tcp, trust.clone())))?,
        None => proxy::direct(tcp),
    };
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(trust).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|_| SetupError::ServerName)?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    // Go's Kubernetes clients have the same switch.
    if std::env::var_os("DISABLE_HTTP2").is_some_and(|value| !value.is_empty()) {
        return Ok(tls.enable_http1().wrap_connector(dialer));
    }
    Ok(tls.enable_all_versions().wrap_connector(dialer))
}

fn http(buffers: Buffers) -> Builder {
    let mut http = Client::builder(TokioExecutor::new());
    // A connection that carries watches counts as idle in the pool. If it timed out there, each renewal would open one.
    http.pool_idle_timeout(None).pool_max_idle_per_host(1);
    http.timer(TokioTimer::new()).http2_keep_alive_while_idle(true);
    http.http2_keep_alive_interval(PING_INTERVAL).http2_keep_alive_timeout(PING_TIMEOUT);
    if buffers == Buffers::Small {
        http.http1_max_buf_size(SMALL_READ_BUFFER);
        http.http2_initial_stream_window_size(SMALL_STREAM_WINDOW);
        http.http2_initial_connection_window_size(SMALL_STREAM_WINDOW * MOST_STREAMS);
    }
    http
}
