//! Does kube-proxy's job for one Service: its cluster IP leads to a Ready pod, whichever that is at the time.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::io::{self, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_blocking};

use super::super::manifest::reference;
use super::super::{Namespace, Pod, api, items, programs, text};

/// Argo CD connects to repo-server anew for each refresh. Not every connection should cost a list of pods.
const REMEMBER_FOR: Duration = Duration::from_millis(500);

pub struct Service {
    name: String,
    ip: String,
    path: String,
    listener: JoinHandle<()>,
}

impl Service {
    /// Creates the Service, and serves its first port.
    pub fn start(namespace: &Namespace, service: &Value) -> Self {
        let live = namespace.apply(service);
        let (name, ip) = (text(&live["metadata"]["name"]).to_owned(), text(&live["spec"]["clusterIP"]).to_owned());
        let port = u16::try_from(live["spec"]["ports"][0]["port"].as_u64().unwrap()).unwrap();
        // Pods route all cluster IPs to the node.
        programs::stdout(Command::new("ip").args(["address", "replace", &format!("{ip}/32"), "dev", "lo"]), "");
        let listener = api::RUNTIME.block_on(TcpListener::bind((ip.as_str(), port))).unwrap();

        let pods = format!("{}?labelSelector=app.kubernetes.io/name%3D{name}", namespace.path("pod"));
        let backend = Arc::new(Backend { pods, port, last: Mutex::default() });
        let listener = api::RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, backend.clone()));
            }
        });
        Self { name, ip, path: namespace.path(&reference(service)), listener }
    }

    pub fn host_alias(&self) -> Value {
        json!({"ip": self.ip, "hostnames": [self.name]})
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.listener.abort();
        programs::run(Command::new("ip").args(["address", "delete", &format!("{}/32", self.ip), "dev", "lo"]), "");
        if let Err(error) = api::try_delete(&self.path) {
            eprintln!("cannot clean up: {error}");
        }
    }
}

struct Backend {
    /// The path that lists the Service's pods.
    pods: String,
    port: u16,
    last: Mutex<Option<(Instant, SocketAddr)>>,
}

impl Backend {
    fn address(&self) -> Option<SocketAddr> {
        let mut last = self.last.lock().unwrap();
        if last.is_none_or(|(time, _)| time.elapsed() > REMEMBER_FOR) {
            let listed = api::try_get(&self.pods).ok()?;
            let mut pods = items(&listed["items"]).iter().cloned().map(Pod);
            let serving = pods.find(|pod| pod.is_ready() && pod.0["metadata"]["deletionTimestamp"].is_null());
            *last = serving.and_then(|pod| Some((Instant::now(), pod.address(self.port).ok()?)));
        }
        last.map(|(_, address)| address)
    }
}

async fn forward(mut client: TcpStream, backend: Arc<Backend>) -> io::Result<()> {
    let address = spawn_blocking(move || backend.address()).await?.ok_or(io::ErrorKind::ConnectionRefused)?;
    let mut server = TcpStream::connect(address).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
