//! Requests to the API server, each with a deadline.
//!
//! kube gives the credentials and the TLS setup. Its typed calls are not used, since they have no deadline and log
//! a reply that they cannot decode, which can be a Secret.

use std::time::Duration;

use http::{Method, Request, header};
use kube::client::Body;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

pub use super::error::{Error, decode};
use super::{
    connection::{self, Buffers},
    error::Status,
    incoming::{Incoming, Priority},
};

const READ_DEADLINE: Duration = Duration::from_secs(10);
/// A write passes admission webhooks, which may take 30 s and then let it through. Hanging up would cancel it.
/// The API server itself gives up after 34 s, so this only ends a request that will never be answered.
const WRITE_DEADLINE: Duration = Duration::from_secs(40);
const MAX_RETRY_AFTER: Duration = Duration::from_mins(2);

/// The API server, as seen from one namespace.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub namespace: String,
}

impl Api {
    /// For a command, which makes a few requests and may be far from the cluster.
    pub fn new(config: kube::Config, namespace: Option<&str>) -> Result<Self, kube::Error> {
        Self::with_buffers(config, namespace, Buffers::Growing)
    }

    /// For a process that keeps many watches open under a memory limit.
    pub fn for_watching(config: kube::Config, namespace: Option<&str>) -> Result<Self, kube::Error> {
        Self::with_buffers(config, namespace, Buffers::Small)
    }

    fn with_buffers(config: kube::Config, namespace: Option<&str>, buffers: Buffers) -> Result<Self, kube::Error> {
        let namespace = namespace.map_or_else(|| config.default_namespace.clone(), str::to_owned);
        Ok(Self { client: connection::client(config, buffers)?, namespace })
    }

    /// Builds requests for one resource in the namespace. `group` is empty, or one whose version is `v1`.
    pub fn resource(&self, group: &str, resource: &str) -> kube::core::Request {
        let root = if group.is_empty() { "/api/v1".to_owned() } else { format!("/apis/{group}/v1") };
        kube::core::Request::new(format!("{root}/namespaces/{}/{resource}", self.namespace))
    }

    /// Sends a request, and decodes the reply.
    pub async fn call<T: DeserializeOwned, E>(&self, request: Result<Request<Vec<u8>>, E>) -> Result<T, Error> {
        decode(&self.bytes(request).await?)
    }

    /// Sends a request, and returns the reply's body.
    pub async fn bytes<E>(&self, request: Result<Request<Vec<u8>>, E>) -> Result<bytes::Bytes, Error> {
        let mut incoming = self.open(request, Priority::Urgent).await?;
        Ok(incoming.read_to_end().await?.bytes.into())
    }

    /// Returns once the headers are in, with a body that has not been read yet.
    pub(super) async fn open<E>(
        &self,
        request: Result<Request<Vec<u8>>, E>,
        priority: Priority,
    ) -> Result<Incoming, Error> {
        let request = request.map_err(|_| Error::Request)?;
        let deadline = if request.method() == Method::GET { READ_DEADLINE } else { WRITE_DEADLINE };
        let sent = timeout(deadline, self.client.send(request.map(Body::from))).await.map_err(|_| Error::Deadline)?;
        let (head, body) = sent.map_err(|error| Error::connection(&error))?.into_parts();
        let mut incoming = Incoming::new(body, priority);
        if head.status.is_success() {
            return Ok(incoming);
        }
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds).min(MAX_RETRY_AFTER));
        // A proxy may refuse with a body that is not a Status.
        let said: Status = incoming.read_to_end().await.and_then(|body| decode(&body.bytes)).unwrap_or_default();
        Err(Error::Status(Status { code: head.status.as_u16(), retry_after, ..said }))
    }
}

#[cfg(test)]
impl Api {
    /// For a client whose server is a function.
    pub fn of(client: kube::Client) -> Self {
        Self { namespace: client.default_namespace().to_owned(), client }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::Response;
    use tokio::time::sleep;

    use super::*;

    async fn send_to_a_server_that_takes(seconds: u64, method: Method) -> Result<bytes::Bytes, Error> {
        let server = tower::service_fn(move |_| async move {
            sleep(Duration::from_secs(seconds)).await;
            Ok::<_, Infallible>(Response::new(Body::empty()))
        });
        let api = Api::of(kube::Client::new(server, "default"));
        api.bytes(Request::builder().method(method).body(Vec::new())).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_waits_as_long_as_the_api_server_may_take_and_not_for_ever() {
        for method in [Method::PATCH, Method::POST] {
            assert!(send_to_a_server_that_takes(34, method.clone()).await.is_ok());
            assert!(matches!(send_to_a_server_that_takes(60, method).await, Err(Error::Deadline)));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_is_given_up_sooner() {
        assert!(matches!(send_to_a_server_that_takes(11, Method::GET).await, Err(Error::Deadline)));
    }
}
