//! Logs notices, posts them as Events, and tells a chat webhook of rollouts and failures.
//!
//! Each namespace has its own queue of Events, so one that refuses them delays no other. Nothing waits for the webhook.
//! Its URL is often a secret, so no error quotes it.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::{Request, StatusCode, Uri, header::CONTENT_TYPE};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::client::Body;
use serde_json::json;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_rustls::rustls::{
    self, ClientConfig, RootCertStore,
    crypto::ring,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::{Context, metrics::ControllerMetrics};
use crate::{
    k8s::{
        connection::{self, Dialer, ProxyVariables},
        error::{ApiError, ClientSetupError},
    },
    model::{
        clock::Time,
        meta::Owner,
        notice::{Notice, Reason},
    },
    runtime::events::{self, PendingEvent},
};

/// Beyond this the API server has been away for long, and the log has the notice.
const LONGEST_EVENT_QUEUE: usize = 4096;
/// About 10 s.
const EVENT_TRIES: usize = 5;

/// A namespace has an entry for as long as a task is working off its queue.
#[derive(Clone, Default)]
pub struct EventQueues(Arc<Mutex<BTreeMap<Arc<str>, VecDeque<PendingEvent>>>>);

impl EventQueues {
    fn queues(&self) -> MutexGuard<'_, BTreeMap<Arc<str>, VecDeque<PendingEvent>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.queues().is_empty()
    }

    pub(super) fn tell(
        &self,
        namespace: &Arc<str>,
        about: &Owner,
        notice: Notice,
        context: &Arc<Context>,
        tasks: &mut JoinSet<()>,
    ) {
        let (reason, workload, message) = (notice.reason.name(), about.title(), &notice.message);
        if notice.reason.is_warning() {
            tracing::warn!(reason, %namespace, workload, "{message}");
        } else {
            tracing::info!(reason, %namespace, workload, "{message}");
        }

        let mut queues = self.queues();
        let queue = queues.entry(Arc::clone(namespace)).or_insert_with(|| {
            tasks.spawn(self.clone().work_off(Arc::clone(namespace), Arc::clone(context)));
            VecDeque::new()
        });
        // A new leader has one of these for every workload, and a rollout's Event must not wait behind them all.
        let is_routine = |notice: &Notice| notice.reason == Reason::Watching;
        let place = if is_routine(&notice) { queue.len() } else { queue.partition_point(|it| !is_routine(&it.notice)) };
        queue.insert(place, PendingEvent { notice, about: about.clone(), time: Time::now() });
        queue.truncate(LONGEST_EVENT_QUEUE);
    }

    async fn work_off(self, namespace: Arc<str>, context: Arc<Context>) {
        let api = context.acting.within(&namespace);
        while let Some(posting) = self.next(&namespace) {
            // If the Event is there already, an earlier leader has told of this.
            if events::post(&api, &context.options.pod, &posting, EVENT_TRIES).await {
                context.webhook.tell(&namespace, &posting);
            }
        }
    }

    fn next(&self, namespace: &str) -> Option<PendingEvent> {
        let mut queues = self.queues();
        let next = queues.get_mut(namespace)?.pop_front();
        if next.is_none() {
            queues.remove(namespace);
        }
        next
    }
}

const LONGEST_WEBHOOK_QUEUE: usize = 256;
/// Before the second and the third try.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];

pub struct Webhook {
    /// `None` without a URL.
    queue: Option<mpsc::Sender<String>>,
    metrics: ControllerMetrics,
}

impl Webhook {
    pub fn start(receiver: Option<WebhookClient>, metrics: ControllerMetrics) -> Self {
        let queue = receiver.map(|receiver| {
            let (sender, queue) = mpsc::channel(LONGEST_WEBHOOK_QUEUE);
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

async fn send_all(receiver: WebhookClient, mut queue: mpsc::Receiver<String>, metrics: ControllerMetrics) {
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
