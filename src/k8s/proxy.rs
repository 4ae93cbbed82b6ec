//! Reaches the API server through a proxy, where kubectl would.

use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

use super::error::SetupError;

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

pub fn direct(tcp: HttpConnector) -> Dialer {
    Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from))
}

/// `to_the_proxy` speaks TLS if the proxy's URL asks for it.
pub fn through(url: &Uri, to_the_proxy: HttpsConnector<HttpConnector>) -> Result<Dialer, SetupError> {
    let proxy = parse(url).ok_or(SetupError::Proxy)?;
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
            let mut socks = SocksV5::new(address.parse().map_err(|_| SetupError::Proxy)?, to_the_proxy);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Ok(Dialer::new(socks.map_err(|error| BoxError::from(error.to_string()))))
        }
        _ => Err(SetupError::Proxy),
    }
}

/// Takes the credentials out of the URL, and adds the scheme `http` if it has none.
fn parse(url: &Uri) -> Option<Intercept> {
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
