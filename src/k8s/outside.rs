//! Posts JSON to a server outside the cluster. Its URL is often a secret, so no error quotes it.

use std::{sync::Arc, time::Duration};

use http::{Request, StatusCode, Uri, header::CONTENT_TYPE};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::client::Body;
use tokio_rustls::rustls::{
    self, ClientConfig, RootCertStore,
    crypto::ring,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::{
    error::Error,
    proxy::{self, Dialer, ProxyVariables},
};

const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("its URL must start with http:// or https://, and have a host and no user name")]
    Url,
    #[error("its CA file must hold one or more certificates in PEM")]
    Authority,
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Proxy(#[from] super::error::SetupError),
}

pub struct Receiver {
    url: Uri,
    client: Client<HttpsConnector<Dialer>, Body>,
}

impl Receiver {
    /// `authority` is PEM to trust in place of the public authorities. It honours `HTTPS_PROXY` and `NO_PROXY`.
    pub fn new(url: &str, authority: Option<&[u8]>) -> Result<Self, SetupError> {
        let url: Uri = url.trim().parse().map_err(|_| SetupError::Url)?;
        let has_a_plain_host = url.authority().is_some_and(|authority| !authority.as_str().contains('@'));
        if !has_a_plain_host || !matches!(url.scheme_str(), Some("http" | "https")) {
            return Err(SetupError::Url);
        }
        let trust = trusting(roots(authority)?)?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let dialer = match ProxyVariables::from_env().proxy_for(&url) {
            Some(proxy) => proxy::through(&proxy, HttpsConnector::from((tcp, trust.clone())))?,
            None => proxy::direct(tcp),
        };
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(trust).https_or_http().enable_http1().wrap_connector(dialer);
        Ok(Self { url, client: Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector) })
    }

    /// It follows no redirect, and leaves the answer's body unread.
    pub async fn post(&self, json: String) -> Result<StatusCode, String> {
        let request = Request::post(&self.url).header(CONTENT_TYPE, "application/json; charset=utf-8");
        let request = request.body(Body::from(json.into_bytes())).map_err(|_| "the request cannot be built")?;
        let answer = tokio::time::timeout(DEADLINE, self.client.request(request)).await;
        let answer = answer.map_err(|_| format!("no answer within {} s", DEADLINE.as_secs()))?;
        answer.map(|answer| answer.status()).map_err(|error| Error::innermost(&error))
    }
}

#[expect(deprecated, reason = "ring is the provider that kube links")]
fn trusting(roots: RootCertStore) -> Result<ClientConfig, SetupError> {
    let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

fn roots(authority: Option<&[u8]>) -> Result<RootCertStore, SetupError> {
    let Some(pem) = authority else { return Ok(webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()) };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    if roots.is_empty() { Err(SetupError::Authority) } else { Ok(roots) }
}
