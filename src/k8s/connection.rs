//! Builds the HTTP client from kube's parts. kube's ready-made client has no setting for the size of its buffers.

use std::time::Duration;

use http::{HeaderValue, header::USER_AGENT};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

/// The least that hyper allows. A reply's headers must fit in it, and the API server caps its warnings at about half.
const SMALL_READ_BUFFER: usize = 8 << 10;
/// Linux doubles this, and charges what waits in it to the container's memory limit.
const SMALL_SOCKET_BUFFER: usize = 32 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How much a connection may hold that has arrived and has not been read yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Buffers {
    /// Fastest. After one large object, hyper keeps 400 KB for the connection, and Linux allows it several MB.
    Growing,
    /// For a process with a connection for each of many watches.
    Small,
}

/// The client never retries. kube's retries take minutes, and would act on what was true before them.
pub fn client(mut config: kube::Config, buffers: Buffers) -> Result<kube::Client, kube::Error> {
    if let Some(proxy_url) = config.proxy_url {
        let protocol_feature = "kube/http-proxy";
        return Err(kube::Error::ProxyProtocolDisabled { proxy_url: Box::new(proxy_url), protocol_feature });
    }
    // kube loads the system's roots even for a plain URL, such as that of `kubectl proxy`. The image has none.
    if config.cluster_url.scheme_str() == Some("http") {
        config.root_cert.get_or_insert_default();
    }
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("reroll/", env!("CARGO_PKG_VERSION")))));

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let mut http = Client::builder(TokioExecutor::new());
    http.pool_timer(TokioTimer::new());
    if buffers == Buffers::Small {
        tcp.set_recv_buffer_size(Some(SMALL_SOCKET_BUFFER));
        http.http1_max_buf_size(SMALL_READ_BUFFER);
    }
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http.build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?));
    Ok(kube::Client::new(service, config.default_namespace))
}
