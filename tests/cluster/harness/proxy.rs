//! Stands between a sidecar and the API server, and breaks what a test asks it to.
//!
//! It speaks plain HTTP to the pod and passes the pod's own token on, so RBAC and the audit log work as ever.

use std::future::pending;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::{Request, Response};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::SignedDuration;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast;
use tokio::task::{JoinHandle, JoinSet};

use super::{Folder, api, ensure, skew, until};

type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub enum Fault {
    /// Refuses with this status. A 429 asks for a pause of [`Proxy::RETRY_AFTER_SECONDS`].
    Status(u16),
    /// Accepts a watch, then says in the stream that its resourceVersion is too old.
    Expired,
    /// Answers 200 with this body.
    Reply(String),
    /// Passes the request on after this long.
    Delay(Duration),
    /// Never answers.
    Silence,
    /// Closes the connection.
    HangUp,
    /// Passes the request on, then closes the connection.
    LoseReply,
}

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Seen {
    pub at: Instant,
    pub method: String,
    pub uri: String,
    pub token: String,
    pub faulted: bool,
}

impl Seen {
    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=")
    }

    pub fn is_rollout(&self) -> bool {
        self.method == "PATCH" && self.uri.starts_with("/apis/apps/")
    }

    pub fn reads(&self, plural: &str) -> bool {
        self.method == "GET" && self.uri.contains(&format!("/{plural}"))
    }
}

struct Rule {
    applies: Box<dyn Fn(&Seen) -> bool + Send>,
    fault: Fault,
    times: usize,
}

#[derive(Clone, Copy)]
enum Order {
    Cut,
    /// Only for the connections whose last request has this in its URI.
    Freeze(&'static str),
}

struct Shared {
    upstream: kube::Client,
    clock_ahead_by: SignedDuration,
    rules: Mutex<Vec<Rule>>,
    seen: Mutex<Vec<Seen>>,
    orders: broadcast::Sender<Order>,
}

pub struct Proxy {
    pub address: SocketAddr,
    folder: Folder,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

impl Proxy {
    pub const RETRY_AFTER_SECONDS: u64 = 3;

    pub fn start() -> Self {
        Self::with_clock_ahead_by(SignedDuration::ZERO)
    }

    /// Makes the API server's clock seem ahead of the node's, or behind it if the duration is negative.
    pub fn with_clock_ahead_by(clock_ahead_by: SignedDuration) -> Self {
        let mut config = api::config();
        config.auth_info = kube::config::AuthInfo::default();
        let (upstream, orders) = (api::client(config), broadcast::channel(16).0);
        let shared =
            Arc::new(Shared { upstream, clock_ahead_by, rules: Mutex::default(), seen: Mutex::default(), orders });
        let listener = api::RUNTIME.block_on(TcpListener::bind((api::NODE_IP, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        let server = api::RUNTIME.spawn(accept(listener, shared.clone()));
        let proxy = Self { address, folder: Folder::new(), shared, server };
        proxy.write_kubeconfig("/var/run/secrets/kubernetes.io/serviceaccount/token");
        proxy
    }

    /// Gives the sidecar this token in place of the pod's. The first call must come before the pod starts.
    pub fn set_token(&self, token: &str) {
        self.folder.replace("token", token);
        self.write_kubeconfig("/proxy/token");
    }

    fn write_kubeconfig(&self, token_file: &str) {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "pod"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", self.address)}}],
            "users": [{"name": "pod", "user": {"tokenFile": token_file}}],
        });
        self.folder.replace("kubeconfig", &kubeconfig.to_string());
    }

    /// What a sidecar's container needs to go through this proxy, and the volume that its pod needs for that.
    pub(super) fn sidecar_and_volume(&self) -> (Value, Value) {
        let sidecar = json!({
            "name": "reroll",
            "env": [{"name": "KUBECONFIG", "value": "/proxy/kubeconfig"}],
            "volumeMounts": [{"name": "proxy", "mountPath": "/proxy"}],
        });
        (sidecar, self.folder.volume("proxy"))
    }

    /// A strategic merge patch that leads the native sidecar of an installed workload through this proxy.
    pub fn detour(&self) -> Value {
        let (sidecar, volume) = self.sidecar_and_volume();
        json!({"spec": {"template": {"spec": {"initContainers": [sidecar], "volumes": [volume]}}}})
    }

    /// Breaks every new request that `applies` picks, until [`Self::heal`].
    pub fn fail(&self, fault: Fault, applies: impl Fn(&Seen) -> bool + Send + 'static) {
        self.fail_times(usize::MAX, fault, applies);
    }

    pub fn fail_times(&self, times: usize, fault: Fault, applies: impl Fn(&Seen) -> bool + Send + 'static) {
        self.shared.rules.lock().unwrap().push(Rule { applies: Box::new(applies), fault, times });
    }

    pub fn heal(&self) {
        self.shared.rules.lock().unwrap().clear();
    }

    /// Closes the open connections, and with them the watches.
    #[track_caller]
    pub fn cut(&self) {
        self.order(Order::Cut);
    }

    /// The open connections stay open and carry nothing more. New ones work.
    #[track_caller]
    pub fn freeze(&self) {
        self.order(Order::Freeze(""));
    }

    /// Like [`Self::freeze`], for one resource alone, such as `statefulsets`.
    #[track_caller]
    pub fn freeze_watch_of(&self, plural: &'static str) {
        self.order(Order::Freeze(plural));
    }

    #[track_caller]
    fn order(&self, order: Order) {
        assert!(self.shared.orders.send(order).is_ok(), "nothing is connected to the proxy");
        until("the connections have obeyed", || ensure(self.shared.orders.is_empty(), "some have not"));
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().clone()
    }

    /// Waits until `count` requests have been broken, and returns all that were.
    #[track_caller]
    pub fn expect_faults(&self, count: usize) -> Vec<Seen> {
        until(&format!("{count} requests have met a fault"), || {
            let faulted: Vec<_> = self.seen().into_iter().filter(|seen| seen.faulted).collect();
            ensure(faulted.len() >= count, format!("{} have", faulted.len())).map(|()| faulted)
        })
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        connections.spawn(serve(stream, shared.clone()));
    }
}

async fn serve(stream: TcpStream, shared: Arc<Shared>) {
    let mut orders = shared.orders.subscribe();
    let last_uri = Mutex::new(String::new());
    let service = service_fn(|request: Request<Incoming>| {
        *last_uri.lock().unwrap() = request.uri().to_string();
        answer_by_the_servers_clock(request, shared.clone())
    });
    let mut connection = pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    loop {
        let order = tokio::select! {
            biased;
            order = orders.recv() => order,
            _ = &mut connection => return,
        };
        let Ok(Order::Freeze(part_of_uri)) = order else { return };
        if last_uri.lock().unwrap().contains(part_of_uri) {
            drop(orders);
            return pending().await;
        }
    }
}

async fn answer_by_the_servers_clock(
    request: Request<Incoming>,
    shared: Arc<Shared>,
) -> Result<Response<UnsyncBoxBody<Bytes, kube::Error>>, Error> {
    let ahead_by = shared.clock_ahead_by;
    let response = answer(request, shared).await?;
    Ok(if ahead_by.is_zero() { response.map(BodyExt::boxed_unsync) } else { skew::shift(response, ahead_by) })
}

async fn answer(request: Request<Incoming>, shared: Arc<Shared>) -> Result<Response<Body>, Error> {
    match shared.record(&request) {
        None => shared.forward(request).await,
        Some(Fault::Status(code)) => Ok(reply(code, failure(code).to_string())),
        Some(Fault::Expired) => Ok(reply(200, format!("{}\n", json!({"type": "ERROR", "object": failure(410)})))),
        Some(Fault::Reply(body)) => Ok(reply(200, body)),
        Some(Fault::Delay(delay)) => {
            tokio::time::sleep(delay).await;
            shared.forward(request).await
        }
        Some(Fault::Silence) => pending().await,
        Some(Fault::HangUp) => Err("hung up".into()),
        Some(Fault::LoseReply) => {
            shared.forward(request).await?.into_body().collect().await?;
            Err("lost the reply".into())
        }
    }
}

impl Shared {
    /// Notes the request, and picks its fault.
    fn record(&self, request: &Request<Incoming>) -> Option<Fault> {
        let authorization = request.headers().get("authorization").and_then(|value| value.to_str().ok());
        let mut seen = Seen {
            at: Instant::now(),
            method: request.method().to_string(),
            uri: request.uri().to_string(),
            token: authorization.unwrap_or_default().trim_start_matches("Bearer ").to_owned(),
            faulted: false,
        };
        let mut rules = self.rules.lock().unwrap();
        let fault = rules.iter_mut().find(|rule| rule.times > 0 && (rule.applies)(&seen)).map(|rule| {
            rule.times -= 1;
            rule.fault.clone()
        });
        seen.faulted = fault.is_some();
        self.seen.lock().unwrap().push(seen);
        fault
    }

    async fn forward(&self, request: Request<Incoming>) -> Result<Response<Body>, Error> {
        let (mut head, body) = request.into_parts();
        head.headers.remove("host");
        let body = body.collect().await?.to_bytes();
        Ok(self.upstream.send(Request::from_parts(head, body.into())).await?)
    }
}

fn failure(code: u16) -> Value {
    let reason = http::StatusCode::from_u16(code).unwrap().canonical_reason().unwrap().replace(' ', "");
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "a test's fault"})
}

fn reply(code: u16, body: String) -> Response<Body> {
    let mut response = Response::builder().status(code).header("content-type", "application/json");
    if code == 429 {
        response = response.header("retry-after", Proxy::RETRY_AFTER_SECONDS);
    }
    response.body(body.into_bytes().into()).unwrap()
}
