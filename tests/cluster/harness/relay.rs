//! Passes TCP on to the API server, so that a client keeps its own TLS and HTTP/2. It can also be an HTTP proxy.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};

use super::api;

#[derive(Default)]
struct Shared {
    accepted: AtomicUsize,
    open: AtomicUsize,
    is_blocked: AtomicBool,
    freeze: Notify,
    tunnels: Mutex<Vec<String>>,
}

pub struct Relay {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

impl Relay {
    pub fn start() -> Self {
        let listener = api::RUNTIME.block_on(TcpListener::bind((api::NODE_IP, 0))).unwrap();
        let (address, shared) = (listener.local_addr().unwrap(), Arc::new(Shared::default()));
        Self { address, server: api::RUNTIME.spawn(accept(listener, shared.clone())), shared }
    }

    /// How many connections it has taken since its start.
    pub fn accepted(&self) -> usize {
        self.shared.accepted.load(SeqCst)
    }

    /// How many connections carry traffic now.
    pub fn open(&self) -> usize {
        self.shared.open.load(SeqCst)
    }

    /// The open connections stay open and carry nothing more. New ones work.
    pub fn freeze(&self) {
        self.shared.freeze.notify_waiters();
    }

    /// While it is blocked, new connections carry nothing, as when packets are dropped.
    pub fn block(&self, is_blocked: bool) {
        self.shared.is_blocked.store(is_blocked, SeqCst);
    }

    /// The head of each CONNECT request.
    pub fn tunnels(&self) -> Vec<String> {
        self.shared.tunnels.lock().unwrap().clone()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        shared.accepted.fetch_add(1, SeqCst);
        connections.spawn(pass_on(BufReader::new(stream), shared.clone()));
    }
}

async fn pass_on(mut client: BufReader<TcpStream>, shared: Arc<Shared>) -> io::Result<()> {
    if shared.is_blocked.load(SeqCst) {
        return pending().await;
    }
    if client.fill_buf().await?.starts_with(b"CONNECT") {
        let mut head = String::new();
        while client.read_line(&mut head).await? > "\r\n".len() {}
        shared.tunnels.lock().unwrap().push(head);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    let mut server = TcpStream::connect((api::NODE_IP, 443)).await?;
    shared.open.fetch_add(1, SeqCst);
    let is_frozen = tokio::select! {
        () = shared.freeze.notified() => true,
        _ = io::copy_bidirectional(&mut client, &mut server) => false,
    };
    shared.open.fetch_sub(1, SeqCst);
    if is_frozen { pending().await } else { Ok(()) }
}
