//! What the sidecar and the controller share. This file sets up the process: its thread, its name, its API client.

pub mod events;
pub mod gate;
pub mod observers;
pub mod orders;
pub mod server;

use std::{env, io};

use tokio::time::sleep;

use crate::{
    k8s::{client::Api, connection::Buffers},
    model::backoff::Backoff,
};

pub const METRICS_PORT: u16 = 9736;

/// Runs `work` and all of its tasks on the calling thread.
pub fn on_this_thread(work: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // Do not wait for other threads: one may be stuck in a file system that hangs.
    runtime.shutdown_background();
    outcome
}

/// Keeps trying until it finds the API server.
pub async fn connect(namespace: Option<&str>, watches: usize, buffers: Buffers) -> Api {
    let mut backoff = Backoff::default();
    loop {
        let config = kube::Config::infer().await.map_err(|error| error.to_string());
        match config.and_then(|config| {
            Api::for_watching(config, namespace, watches, buffers).map_err(|error| error.to_string())
        }) {
            Ok(api) => return api,
            Err(error) => tracing::error!(
                "cannot find the API server or a token: {error}. Give the container a token, as reroll inject and the chart do."
            ),
        }
        sleep(backoff.next_wait()).await;
    }
}

/// The kubelet sets the first variable in every container, and `inject` sets the second.
pub fn is_in_a_pod() -> bool {
    ["KUBERNETES_SERVICE_HOST", "REROLL_POD"].iter().any(|name| env::var_os(name).is_some())
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The salt is the key of an HMAC, so it comes from the operating system. `fastrand` is seeded from the clock.
#[expect(clippy::expect_used, reason = "with no randomness there is no safe salt, and the supervisor tries again")]
pub fn new_salt() -> String {
    let mut salt = [0; 16];
    getrandom::getrandom(&mut salt).expect("the operating system gives random bytes");
    hex::encode(salt)
}
