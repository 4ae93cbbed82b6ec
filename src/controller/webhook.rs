//! Tells a webhook of rollouts and failures, at a pace that a chat service accepts.
//!
//! Nothing waits for the webhook. Its URL is often a secret, so no error quotes it.

use std::{sync::Arc, time::Duration};

use http::{
    Request, Response, StatusCode, Uri,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use jiff::fmt::rfc2822::DateTimeParser;
use kube::client::Body;
use tokio::{sync::mpsc, time::sleep};
use tokio_rustls::rustls::{
    self, ClientConfig, RootCertStore,
    crypto::ring,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::{
    message::{MessageFormat, Notification},
    metrics::ControllerMetrics,
};
use crate::{
    k8s::{
        connection::{self, Dialer, ProxyVariables},
        error::{ApiError, ClientSetupError},
    },
    model::clock::Time,
    runtime::events::PendingEvent,
};

/// Room for the rollouts of a Secret that thousands of workloads share.
const LONGEST_QUEUE: usize = 4096;
const LARGEST_BURST: usize = 1000;
/// A burst ends when nothing has come for this long. So it is also the least time between two messages: Slack and
/// Google Chat take one a second.
const QUIET: Duration = Duration::from_secs(1);
/// A burst that goes on is cut after this many times [`QUIET`].
const LONGEST_BURST: usize = 10;
/// Before the second and the third try.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

pub struct Webhook {
    /// `None` without a URL.
    queue: Option<mpsc::Sender<Notification>>,
    metrics: ControllerMetrics,
}

impl Webhook {
    pub fn start(client: Option<WebhookClient>, metrics: ControllerMetrics) -> Self {
        let queue = client.map(|client| {
            let ((sender, queue), metrics) = (mpsc::channel(LONGEST_QUEUE), metrics.clone());
            tokio::spawn(async move {
                send_all(queue, client.format, |json| client.post(json), |lost| metrics.count_lost_messages(lost))
                    .await;
            });
            sender
        });
        Self { queue, metrics }
    }

    pub fn tell(&self, namespace: &str, event: PendingEvent) {
        let is_wanted = event.notice.reason.is_warning() || event.notice.reason.is_an_outcome();
        if let Some(queue) = self.queue.as_ref().filter(|_| is_wanted)
            && queue.try_send(Notification { namespace: namespace.to_owned(), event }).is_err()
        {
            self.metrics.count_lost_messages(1);
        }
    }
}

/// Ends once the queue is closed and empty.
async fn send_all<Answer: Future<Output = Result<Response<()>, String>>>(
    mut queue: mpsc::Receiver<Notification>,
    format: MessageFormat,
    post: impl Fn(String) -> Answer,
    count_lost: impl Fn(usize),
) {
    while let Some(first) = queue.recv().await {
        let burst = gather(first, &mut queue).await;
        let (json, mut pauses) = (format.body(&burst).to_string(), PAUSES.into_iter());
        while let Some(refusal) = Refusal::of(post(json.clone()).await) {
            if let Some(pause) = pauses.next().filter(|_| refusal.may_pass) {
                sleep(pause.max(refusal.retry_after)).await;
            } else {
                tracing::warn!("cannot send a message to the webhook: {}", refusal.cause);
                count_lost(burst.len());
                // The wait that the receiver asked for applies to the next message too.
                sleep(refusal.retry_after).await;
                break;
            }
        }
    }
}

async fn gather(first: Notification, queue: &mut mpsc::Receiver<Notification>) -> Vec<Notification> {
    let mut burst = vec![first];
    for _ in 0..LONGEST_BURST {
        sleep(QUIET).await;
        let before = burst.len();
        burst.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(LARGEST_BURST - before));
        if burst.len() == before {
            break;
        }
    }
    burst
}

/// Why one try failed.
struct Refusal {
    cause: String,
    may_pass: bool,
    /// Zero if the receiver did not ask for a wait.
    retry_after: Duration,
}

impl Refusal {
    /// `None` for a success.
    fn of(answer: Result<Response<()>, String>) -> Option<Self> {
        match answer {
            Ok(answer) if answer.status().is_success() => None,
            Ok(answer) => Some(Self {
                cause: format!("it answered {}", answer.status()),
                may_pass: answer.status().is_server_error() || answer.status() == StatusCode::TOO_MANY_REQUESTS,
                retry_after: retry_after(&answer, Time::now()).unwrap_or_default(),
            }),
            Err(cause) => Some(Self { cause, may_pass: true, retry_after: Duration::ZERO }),
        }
    }
}

/// The header holds a number of seconds, or a date.
fn retry_after(answer: &Response<()>, now: Time) -> Option<Duration> {
    let text = answer.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => Time(DateTimeParser::new().parse_timestamp(text).ok()?).since(now),
    };
    Some(wait.min(MAX_RETRY_AFTER))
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
    format: MessageFormat,
    client: Client<HttpsConnector<Dialer>, Body>,
}

impl WebhookClient {
    /// `authority` is PEM to trust in place of the public authorities. It honours `HTTPS_PROXY` and `NO_PROXY`.
    pub fn new(url: &str, format: MessageFormat, authority: Option<&[u8]>) -> Result<Self, WebhookSetupError> {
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
        Ok(Self {
            url,
            format,
            client: Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector),
        })
    }

    /// It follows no redirect, and leaves the answer's body unread.
    async fn post(&self, json: String) -> Result<Response<()>, String> {
        let request = Request::post(&self.url).header(CONTENT_TYPE, "application/json; charset=utf-8");
        let request = request.body(Body::from(json.into_bytes())).map_err(|_| "the request cannot be built")?;
        let answer = tokio::time::timeout(DEADLINE, self.client.request(request)).await;
        let answer = answer.map_err(|_| format!("no answer within {} s", DEADLINE.as_secs()))?;
        answer.map(|answer| answer.map(drop)).map_err(|error| ApiError::innermost(&error))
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
    use std::cell::{Cell, RefCell};

    use serde_json::Value;
    use tokio::time::Instant;

    use super::*;
    use crate::model::notice::Reason;

    fn answer(status: u16, retry_after: &str) -> Response<()> {
        Response::builder().status(status).header(RETRY_AFTER, retry_after).body(()).unwrap()
    }

    /// Queues a notification at each of these milliseconds. The receiver gives the `answers`, and then 200.
    /// Returns the second of each request with the number of its notifications, and how many were lost.
    async fn play(times: impl IntoIterator<Item = u64>, answers: &[(u16, &str)]) -> (Vec<(u64, usize)>, usize) {
        let (start, (sender, queue)) = (Instant::now(), mpsc::channel(LONGEST_QUEUE));
        let (requests, lost) = (RefCell::new(Vec::new()), Cell::new(0));
        let post = |json: String| {
            let mut requests = requests.borrow_mut();
            let (status, retry_after) = answers.get(requests.len()).copied().unwrap_or((200, ""));
            let events = json.parse::<Value>().unwrap()["events"].as_array().unwrap().len();
            requests.push((start.elapsed().as_secs(), events));
            std::future::ready(Ok(answer(status, retry_after)))
        };
        let telling = async move {
            for time in times {
                tokio::time::sleep_until(start + Duration::from_millis(time)).await;
                assert!(sender.try_send(Notification::example(Reason::RolloutTriggered, "a")).is_ok());
            }
        };
        tokio::join!(telling, send_all(queue, MessageFormat::Json, post, |count| lost.set(lost.get() + count)));
        (requests.take(), lost.get())
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_one_message_and_a_lone_notification_waits_a_second() {
        let times = (0..300).map(|index| index * 9).chain([60_000]);
        assert_eq!(play(times, &[]).await, (vec![(4, 300), (61, 1)], 0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_steady_stream_is_not_held_back_for_ever() {
        let times = (0..20_000).step_by(700);
        assert_eq!(play(times, &[]).await, (vec![(10, 15), (20, 14)], 0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_backlog_goes_out_at_most_once_a_second() {
        let (requests, _) = play(vec![0; 2001], &[]).await;
        assert_eq!(requests, [(2, 1000), (4, 1000), (5, 1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_delays_the_next_try_and_the_next_message() {
        assert_eq!(play([0, 5000, 9000], &[(429, "30")]).await, (vec![(1, 1), (31, 1), (33, 2)], 0));
        let refusals = [(429, "0"), (503, "soon"), (429, "60")];
        assert_eq!(play([0, 5000], &refusals).await, (vec![(1, 1), (3, 1), (13, 1), (74, 1)], 1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_that_is_rejected_is_not_sent_again_and_all_of_it_is_counted() {
        assert_eq!(play([0, 0], &[(400, "")]).await, (vec![(2, 2)], 2));
    }

    #[test]
    fn retry_after_may_be_a_date_and_has_a_limit() {
        let wait = |text| retry_after(&answer(429, text), Time::EPOCH + Duration::from_mins(1));
        assert_eq!(wait("Thu, 01 Jan 1970 00:01:30 GMT"), Some(Duration::from_secs(30)));
        assert_eq!(wait("Thu, 01 Jan 1970 00:00:00 GMT"), Some(Duration::ZERO));
        assert_eq!(wait("18446744073709551615"), Some(MAX_RETRY_AFTER));
        assert_eq!(wait("-1"), None);
    }
}
