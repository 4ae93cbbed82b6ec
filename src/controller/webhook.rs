//! Tells a chat of rollouts and failures. Nothing waits for it. Its URL is often a secret, so no error quotes it.

use std::{sync::Arc, time::Duration};

use http::{Request, StatusCode, Uri, header::CONTENT_TYPE};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::client::Body;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_rustls::rustls::{
    self, ClientConfig, RootCertStore,
    crypto::ring,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::metrics::Metrics;
use crate::{
    k8s::{
        connection::{self, Dialer, ProxyVariables},
        error::{ApiError, ClientSetupError},
    },
    runtime::events::PendingEvent,
};

const LONGEST_QUEUE: usize = 256;
/// Before the second and the third try.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];

pub struct Webhook {
    /// `None` without a URL.
    queue: Option<mpsc::Sender<String>>,
    metrics: Metrics,
}

impl Webhook {
    pub fn start(receiver: Option<WebhookClient>, metrics: Metrics) -> Self {
        let queue = receiver.map(|receiver| {
            let (sender, queue) = mpsc::channel(LONGEST_QUEUE);
            tokio::spawn(send_all(receiver, queue, metrics.clone()));
            sender
        });
        Self { queue, metrics }
    }

    pub fn tell(&self, namespace: &str, PendingEvent { notice, about, .. }: &PendingEvent) {
        let Some(queue) = self.queue.as_ref().filter(|_| notice.reason.is_warning() || notice.reason.is_an_outcome())
        else {
            return;
        };
        let text = format!("{} for {} in {namespace}: {}", notice.reason.name(), about.title(), notice.message);
        // Google Chat refuses a message with any field that it does not know.
        if queue.try_send(json!({"text": inert(&text)}).to_string()).is_err() {
            self.metrics.count_a_lost_message();
        }
    }
}

/// A notice can quote an annotation. Slack and Google Chat make mentions and links of `<...>`, and Teams of `[...](...)`.
fn inert(text: &str) -> String {
    text.replace('<', "‹").replace('>', "›").replace("](", "] (")
}

async fn send_all(receiver: WebhookClient, mut queue: mpsc::Receiver<String>, metrics: Metrics) {
    while let Some(json) = queue.recv().await {
        if let Err(cause) = send(&receiver, &json).await {
            tracing::warn!("cannot send a message to the webhook: {cause}");
            metrics.count_a_lost_message();
        }
    }
}

async fn send(receiver: &WebhookClient, json: &str) -> Result<(), String> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let (cause, may_pass) = match receiver.post(json.to_owned()).await {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) => {
                (format!("it answered {status}"), status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
            }
            Err(cause) => (cause, true),
        };
        tokio::time::sleep(pauses.next().filter(|_| may_pass).ok_or(cause)?).await;
    }
}

const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum WebhookSetupError {
    #[error("its URL must start with http:// or https://, and have a host and no user name")]
    Url,
    #[error("its CA file must hold one or more certificates in PEM")]
    Authority,
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Proxy(#[from] ClientSetupError),
}

pub struct WebhookClient {
    url: Uri,
    client: Client<HttpsConnector<Dialer>, Body>,
}

impl WebhookClient {
    /// `authority` is PEM to trust in place of the public authorities. It honours `HTTPS_PROXY` and `NO_PROXY`.
    pub fn new(url: &str, authority: Option<&[u8]>) -> Result<Self, WebhookSetupError> {
        let url: Uri = url.trim().parse().map_err(|_| WebhookSetupError::Url)?;
        let has_a_plain_host = url.authority().is_some_and(|authority| !authority.as_str().contains('@'));
        if !has_a_plain_host || !matches!(url.scheme_str(), Some("http" | "https")) {
            return Err(WebhookSetupError::Url);
        }
        let trust = trusting(roots(authority)?)?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let dialer = match ProxyVariables::from_env().proxy_for(&url) {
            Some(proxy) => connection::dial_through(&proxy, HttpsConnector::from((tcp, trust.clone())))?,
            None => connection::dial_directly(tcp),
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
        answer.map(|answer| answer.status()).map_err(|error| ApiError::innermost(&error))
    }
}

#[expect(deprecated, reason = "ring is the provider that kube links")]
fn trusting(roots: RootCertStore) -> Result<ClientConfig, WebhookSetupError> {
    let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

fn roots(authority: Option<&[u8]>) -> Result<RootCertStore, WebhookSetupError> {
    let Some(pem) = authority else { return Ok(webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()) };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    if roots.is_empty() { Err(WebhookSetupError::Authority) } else { Ok(roots) }
}

#[cfg(test)]
mod tests {

    #[test]
    fn quoted_text_makes_no_mention_and_no_link() {
        assert_eq!(super::inert("<!channel> <users/all> [a](https://b)"), "‹!channel› ‹users/all› [a] (https://b)");
    }
}
