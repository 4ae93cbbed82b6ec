//! Requests to the API server, each with a deadline.
//!
//! kube gives the credentials and the TLS setup. Its typed calls are not used, since they have no deadline and log
//! a reply that they cannot decode, which can be a Secret.

use std::{
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{Method, Request, Version, header};
use kube::{client::Body, core::params::WatchParams};
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    connection::{self, Buffers, ProxyVariables},
    error::{ApiError, ApiStatus, ClientSetupError, decode},
    response::{Priority, ResponseBody},
};
use crate::{model::source::Source, workload::WorkloadKind};

const READ_DEADLINE: Duration = Duration::from_secs(10);
/// A write passes admission webhooks, which may take 30 s and then let it through. Hanging up would cancel it.
/// The API server itself gives up after 34 s, so this only ends a request that will never be answered.
const WRITE_DEADLINE: Duration = Duration::from_secs(40);
const MAX_RETRY_AFTER: Duration = Duration::from_mins(2);

/// The API server allows 100 requests at once on a connection. The rest are for requests that end soon.
const WATCHES_PER_CONNECTION: usize = 64;

/// The server ends each watch after this many seconds. It varies, so that replicas do not renew in step.
const WATCH_LIFETIME: RangeInclusive<u32> = 360..=480;
/// HTTP/1.1 has no pings. Bookmarks come only while a resource is busy, so the end of a watch is its one sign of life.
const UNPINGED_WATCH_LIFETIME: RangeInclusive<u32> = 60..=75;
/// A watch that goes on for this much longer than it should is given up.
const WATCH_OVERRUN: Duration = Duration::from_secs(5);

/// The API server, as seen from one namespace.
#[derive(Clone)]
pub struct Api {
    /// The first serves every request but those watches for which it has no room.
    lanes: Arc<[Lane]>,
    /// Whether the latest reply came over HTTP/2.
    has_pings: Arc<AtomicBool>,
    pub namespace: String,
}

/// Over HTTP/2, one connection.
struct Lane {
    client: kube::Client,
    room_for_watches: Arc<Semaphore>,
}

impl Api {
    /// For a command, which makes a few requests and may be far from the cluster.
    pub fn new(mut config: kube::Config, namespace: Option<&str>) -> Result<Self, ClientSetupError> {
        let variables = ProxyVariables::from_env();
        variables.forget_in(&mut config);
        config.proxy_url = config.proxy_url.or_else(|| variables.proxy_for(&config.cluster_url));
        let namespace = namespace.unwrap_or(&config.default_namespace).to_owned();
        Ok(Self::with_clients(connection::clients(config, Buffers::Growing, 1)?, namespace))
    }

    /// For a process that keeps up to this many `watches` open, under a memory limit.
    ///
    /// It ignores `HTTPS_PROXY`, which some clusters set in every container for the way out to the internet.
    pub fn for_watching(
        mut config: kube::Config,
        namespace: Option<&str>,
        watches: usize,
        buffers: Buffers,
    ) -> Result<Self, ClientSetupError> {
        ProxyVariables::from_env().forget_in(&mut config);
        let namespace = namespace.unwrap_or(&config.default_namespace).to_owned();
        Ok(Self::with_clients(
            connection::clients(config, buffers, watches.div_ceil(WATCHES_PER_CONNECTION))?,
            namespace,
        ))
    }

    fn with_clients(clients: Vec<kube::Client>, namespace: String) -> Self {
        let lane = |client| Lane { client, room_for_watches: Arc::new(Semaphore::new(WATCHES_PER_CONNECTION)) };
        Self { lanes: clients.into_iter().map(lane).collect(), has_pings: Arc::default(), namespace }
    }

    /// The same connections, for another namespace. An empty name stands for all of them.
    #[must_use]
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// For the namespace that `source` is in.
    #[must_use]
    pub fn beside(&self, source: &Source) -> Self {
        self.within(source.namespace.as_ref().unwrap_or(&self.namespace))
    }

    /// Builds requests for one resource in the namespace. `group` is empty, a workload's, or one whose version is `v1`.
    pub fn resource(&self, group: &str, resource: &str) -> kube::core::Request {
        let root = match WorkloadKind::ALL.into_iter().find(|kind| kind.group() == group) {
            Some(kind) => format!("/apis/{}", kind.api_version()),
            None if group.is_empty() => "/api/v1".to_owned(),
            None => format!("/apis/{group}/v1"),
        };
        let within = if self.namespace.is_empty() { "" } else { "/namespaces/" };
        kube::core::Request::new(format!("{root}{within}{}/{resource}", self.namespace))
    }

    /// Sends a request, and decodes the reply.
    pub async fn call<T: DeserializeOwned, E>(&self, request: Result<Request<Vec<u8>>, E>) -> Result<T, ApiError> {
        decode(&self.bytes(request).await?)
    }

    /// Sends a request, and returns the reply's body.
    pub async fn bytes<E>(&self, request: Result<Request<Vec<u8>>, E>) -> Result<bytes::Bytes, ApiError> {
        let mut incoming = self.open(request, Priority::Urgent).await?;
        Ok(incoming.read_to_end().await?.bytes.into())
    }

    /// Returns once the headers are in, with a body that has not been read yet.
    pub(super) async fn open<E>(
        &self,
        request: Result<Request<Vec<u8>>, E>,
        priority: Priority,
    ) -> Result<ResponseBody, ApiError> {
        self.open_in(self.lanes.first(), request, priority).await
    }

    /// Like [`Self::open`], for a watch. `request` makes it from the parameters that suit the connection.
    pub(super) async fn watch<E>(
        &self,
        request: impl FnOnce(WatchParams) -> Result<Request<Vec<u8>>, E>,
        priority: Priority,
    ) -> Result<ResponseBody, ApiError> {
        // A list comes before every first watch, so this is known by now.
        let has_pings = self.has_pings.load(Ordering::Relaxed);
        let seconds = fastrand::u32(if has_pings { WATCH_LIFETIME } else { UNPINGED_WATCH_LIFETIME });
        let mut free = self
            .lanes
            .iter()
            .filter_map(|lane| Arc::clone(&lane.room_for_watches).try_acquire_owned().ok().map(|place| (lane, place)));
        let (lane, place) = free.next().unzip();
        let request = request(WatchParams::default().timeout(seconds));
        let incoming = self.open_in(lane.or(self.lanes.last()), request, priority).await?;
        Ok(incoming.watching(Duration::from_secs(seconds.into()) + WATCH_OVERRUN, place))
    }

    async fn open_in<E>(
        &self,
        lane: Option<&Lane>,
        request: Result<Request<Vec<u8>>, E>,
        priority: Priority,
    ) -> Result<ResponseBody, ApiError> {
        let (lane, request) = lane.zip(request.ok()).ok_or(ApiError::Request)?;
        let deadline = if request.method() == Method::GET { READ_DEADLINE } else { WRITE_DEADLINE };
        let sent =
            timeout(deadline, lane.client.send(request.map(Body::from))).await.map_err(|_| ApiError::Deadline)?;
        let (head, body) = sent.map_err(|error| ApiError::connection(&error))?.into_parts();
        let has_pings = head.version == Version::HTTP_2;
        self.has_pings.store(has_pings, Ordering::Relaxed);
        let mut incoming = ResponseBody::new(body, priority, has_pings);
        if head.status.is_success() {
            return Ok(incoming);
        }
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds).min(MAX_RETRY_AFTER));
        // A proxy may refuse with a body that is not a Status.
        let said: ApiStatus = incoming.read_to_end().await.and_then(|body| decode(&body.bytes)).unwrap_or_default();
        Err(ApiError::Status(ApiStatus { code: head.status.as_u16(), retry_after, ..said }))
    }
}

#[cfg(test)]
impl Api {
    /// For a client whose server is a function.
    pub fn of(client: kube::Client) -> Self {
        let namespace = client.default_namespace().to_owned();
        Self::with_clients(vec![client], namespace)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::Response;
    use tokio::time::sleep;

    use super::*;

    async fn send_to_a_server_that_takes(seconds: u64, method: Method) -> Result<bytes::Bytes, ApiError> {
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
            assert!(matches!(send_to_a_server_that_takes(60, method).await, Err(ApiError::Deadline)));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_is_given_up_sooner() {
        assert!(matches!(send_to_a_server_that_takes(11, Method::GET).await, Err(ApiError::Deadline)));
    }
}
