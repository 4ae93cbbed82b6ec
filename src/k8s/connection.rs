//! Builds HTTP clients from kube's parts, and reaches the server through a proxy where kubectl would.
//!
//! kube's ready-made client speaks no HTTP/2, and has no setting for its buffers. Over HTTP/2 all watches share one
//! connection, and pings show that it is alive. If the server or something before it offers only HTTP/1.1, each watch
//! has a connection of its own.

use std::time::Duration;

use http::{HeaderValue, Uri, header::USER_AGENT};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::{
            Builder, Client,
            connect::{
                HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use super::error::ClientSetupError;

/// The least that hyper allows. A reply's headers must fit in it, and the API server caps its warnings at about half.
const SMALL_READ_BUFFER: usize = 8 << 10;
/// Linux doubles this, and charges what waits in it to the container's memory limit.
const SMALL_SOCKET_BUFFER: usize = 32 << 10;
/// How much of one reply the server may send before it has been read.
const SMALL_STREAM_WINDOW: u32 = 12 << 10;
const MEDIUM_STREAM_WINDOW: u32 = 512 << 10;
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
    /// For long lists under a memory limit, of which only a few wait to be read at a time.
    Medium,
    /// For many watches under a memory limit.
    Small,
}

/// Makes clients that share their credentials and TLS setup, and no connection. None connects before its first request.
///
/// They never retry. kube's retries take minutes, and would act on what was true before them.
pub fn clients(
    mut config: kube::Config,
    buffers: Buffers,
    count: usize,
) -> Result<Vec<kube::Client>, ClientSetupError> {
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

fn connector(config: &kube::Config, buffers: Buffers) -> Result<HttpsConnector<Dialer>, ClientSetupError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // Requests share the connection, and a small frame must not wait for the acknowledgement of another.
    tcp.set_nodelay(true);
    tcp.set_recv_buffer_size((buffers == Buffers::Small).then_some(SMALL_SOCKET_BUFFER));

    let trust = config.rustls_client_config()?;
    let dialer = match &config.proxy_url {
        Some(url) => dial_through(url, HttpsConnector::from((tcp, trust.clone())))?,
        None => dial_directly(tcp),
    };
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(trust).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|_| ClientSetupError::ServerName)?;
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
    let window = match buffers {
        Buffers::Growing => return http,
        Buffers::Medium => MEDIUM_STREAM_WINDOW,
        Buffers::Small => SMALL_STREAM_WINDOW,
    };
    http.http1_max_buf_size(SMALL_READ_BUFFER);
    http.http2_initial_stream_window_size(window).http2_initial_connection_window_size(window * MOST_STREAMS);
    http
}

/// Go never sends these through a proxy.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// Opens a stream that ends at the API server. One type for every route keeps the program small.
pub type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// `HTTPS_PROXY` and `NO_PROXY`.
#[derive(Default)]
pub struct ProxyVariables {
    proxy: String,
    exceptions: String,
}

impl ProxyVariables {
    pub fn from_env() -> Self {
        let variable = |name: &str| {
            let spellings = [name.to_owned(), name.to_lowercase()];
            spellings.iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
        };
        Self {
            proxy: variable("HTTPS_PROXY").unwrap_or_default(),
            exceptions: variable("NO_PROXY").unwrap_or_default(),
        }
    }

    /// kube falls back on `HTTPS_PROXY` by itself, and ignores `NO_PROXY`. This undoes that fallback.
    pub fn forget_in(&self, config: &mut kube::Config) {
        config.proxy_url.take_if(|url| self.proxy.parse().is_ok_and(|variable: Uri| variable == *url));
    }

    /// The proxy for `server`, if the variables ask for one.
    pub fn proxy_for(&self, server: &Uri) -> Option<Uri> {
        let matcher = Matcher::builder().https(&self.proxy).no(self.exceptions_for(server)).build();
        matcher.intercept(server).and_then(|_| self.proxy.parse().ok())
    }

    /// Go knows more forms than the matcher does: `*.example.com`, an entry with a port, and `*` for addresses too.
    fn exceptions_for(&self, server: &Uri) -> String {
        let port = format!(":{}", server.port_u16().unwrap_or(443));
        let entries = self.exceptions.split(',').map(|entry| match entry.trim() {
            "*" => "*,0.0.0.0/0,::/0",
            entry => entry.trim_start_matches('*').trim_end_matches(&port).trim_matches(['[', ']']),
        });
        entries.chain([LOOPBACK]).collect::<Vec<_>>().join(",")
    }
}

pub fn dial_directly(tcp: HttpConnector) -> Dialer {
    Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from))
}

/// `to_the_proxy` speaks TLS if the proxy's URL asks for it.
pub fn dial_through(url: &Uri, to_the_proxy: HttpsConnector<HttpConnector>) -> Result<Dialer, ClientSetupError> {
    let proxy = parse_proxy_url(url).ok_or(ClientSetupError::Proxy)?;
    match proxy.uri().scheme_str() {
        Some("http" | "https") => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), to_the_proxy);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            Ok(Dialer::new(tunnel.map_err(BoxError::from)))
        }
        Some("socks5" | "socks5h") => {
            let address =
                format!("http://{}:{}", proxy.uri().host().unwrap_or_default(), url.port_u16().unwrap_or(1080));
            let mut socks = SocksV5::new(address.parse().map_err(|_| ClientSetupError::Proxy)?, to_the_proxy);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Ok(Dialer::new(socks.map_err(|error| BoxError::from(error.to_string()))))
        }
        _ => Err(ClientSetupError::Proxy),
    }
}

/// Takes the credentials out of the URL, and adds the scheme `http` if it has none.
fn parse_proxy_url(url: &Uri) -> Option<Intercept> {
    Matcher::builder().all(url.to_string()).build().intercept(&Uri::from_static("https://any"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proxied(server: &str, exceptions: &str) -> bool {
        let variables = ProxyVariables { proxy: "proxy:3128".into(), exceptions: exceptions.into() };
        variables.proxy_for(&server.parse().unwrap()).is_some()
    }

    #[test]
    fn no_proxy_reads_as_in_go() {
        for exceptions in ["*", "example.com", ".example.com", "*.example.com", "a, API.example.com:6443,", "x,*"] {
            assert!(!is_proxied("https://api.example.com:6443", exceptions), "{exceptions}");
        }
        for exceptions in ["*", "10.96.0.1", "10.0.0.0/8", "10.96.0.1:443"] {
            assert!(!is_proxied("https://10.96.0.1", exceptions), "{exceptions}");
        }
        for exceptions in ["", ",", "ample.com", "api.example.com:443", "10.0.0.0/8", "not a host"] {
            assert!(is_proxied("https://api.example.com:6443", exceptions), "{exceptions}");
        }
        assert!(!is_proxied("https://[fd00::1]:6443", "[fd00::1]:6443"));
    }

    #[test]
    fn loopback_and_plain_http_need_no_exception() {
        for server in ["https://localhost:6443", "https://127.0.0.1:6443", "https://[::1]", "http://api.example.com"] {
            assert!(!is_proxied(server, ""), "{server}");
        }
    }
}
