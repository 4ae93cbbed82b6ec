//! Requests to the API server: each with a deadline, and with errors that never quote a body.
//!
//! kube gives the connection and the credentials. Its typed calls are not used, since they have no deadline and log
//! a reply that they cannot decode, which can be a Secret.

use std::time::Duration;

use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::timeout;

pub const DEADLINE: Duration = Duration::from_secs(10);
/// A source holds at most 1 MiB, which JSON's escapes can make six times as long.
pub const MAX_OBJECT_BYTES: usize = 8 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {}", .0.code)]
    Status(Status),
    #[error("the API server did not answer in time")]
    Deadline,
    #[error("the connection to the API server failed: {0}")]
    Connection(String),
    #[error("the API server's reply cannot be decoded, at byte {0}")]
    Decode(usize),
    #[error("the API server's reply is longer than {MAX_OBJECT_BYTES} bytes")]
    TooLong,
    #[error("what it holds could not be checked")]
    Unchecked,
    #[error("the request cannot be built")]
    Request,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
    pub message: String,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn is(&self, code: StatusCode) -> bool {
        matches!(self, Self::Status(status) if status.code == code.as_u16())
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Status(status) = self { status.retry_after } else { None }
    }

    /// Names the innermost cause, as the outer ones only say that a layer failed.
    pub fn connection(error: &(dyn std::error::Error + 'static)) -> Self {
        let innermost = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self::Connection(innermost.to_string())
    }
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    // serde's message would quote the value that it stumbled on.
    serde_json::from_slice(bytes).map_err(|error| Error::Decode(error.column()))
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub namespace: String,
}

impl Api {
    pub fn new(mut config: kube::Config, namespace: Option<&str>) -> Result<Self, kube::Error> {
        // kube's own retries take minutes, and would act on what was true before them.
        config.default_retry = false;
        // kube loads the system's roots even for a plain URL, such as that of `kubectl proxy`. The image has none.
        if config.cluster_url.scheme_str() == Some("http") {
            config.root_cert.get_or_insert_default();
        }
        config.headers.push((
            header::USER_AGENT,
            header::HeaderValue::from_static(concat!("reroll/", env!("CARGO_PKG_VERSION"))),
        ));
        let namespace = namespace.map_or_else(|| config.default_namespace.clone(), str::to_owned);
        Ok(Self { client: config.try_into()?, namespace })
    }

    /// Builds requests for one resource in the namespace. `group` is empty or `apps`.
    pub fn resource(&self, group: &str, resource: &str) -> kube::core::Request {
        let root = if group.is_empty() { "/api/v1".to_owned() } else { format!("/apis/{group}/v1") };
        kube::core::Request::new(format!("{root}/namespaces/{}/{resource}", self.namespace))
    }

    /// Returns once the headers are in, with a body that may stream for ever.
    pub async fn open<E>(&self, request: Result<Request<Vec<u8>>, E>) -> Result<Body, Error> {
        let request = request.map_err(|_| Error::Request)?;
        let answered = async {
            let response =
                self.client.send(request.map(Body::from)).await.map_err(|error| Error::connection(&error))?;
            let (head, body) = response.into_parts();
            if head.status.is_success() {
                return Ok(body);
            }
            let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let retry_after = seconds.map(|seconds| Duration::from_secs(seconds).min(MAX_RETRY_AFTER));
            let said: Status = read(body).await.and_then(|bytes| decode(&bytes)).unwrap_or_default();
            Err(Error::Status(Status { code: head.status.as_u16(), retry_after, ..said }))
        };
        timeout(DEADLINE, answered).await.map_err(|_| Error::Deadline)?
    }

    pub async fn bytes<E>(&self, request: Result<Request<Vec<u8>>, E>) -> Result<bytes::Bytes, Error> {
        timeout(DEADLINE, async { read(self.open(request).await?).await }).await.map_err(|_| Error::Deadline)?
    }

    pub async fn call<T: DeserializeOwned, E>(&self, request: Result<Request<Vec<u8>>, E>) -> Result<T, Error> {
        decode(&self.bytes(request).await?)
    }
}

async fn read(body: Body) -> Result<bytes::Bytes, Error> {
    match Limited::new(body, MAX_OBJECT_BYTES).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<http_body_util::LengthLimitError>() => Err(Error::TooLong),
        Err(error) => Err(Error::connection(&*error)),
    }
}
