//! Sees when the kubelet prepares a container of this pod.
//!
//! All containers share one `/etc/hosts`, and the kubelet rewrites it right after it has resolved a container's `env`.
//! Without this evidence a start is only dated less exactly, so no failure here is reported.

use std::{fs, path::Path, sync::Arc};

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use crate::{decide::input::Observation, k8s::watch::Reporter, model::clock::Time};

const HOSTS: &str = "/etc/hosts";

/// The latest preparation.
pub fn latest() -> Option<Observation> {
    // The kubelet empties the file first. That must not count as a second preparation.
    let file = fs::metadata(HOSTS).ok().filter(|file| file.len() > 0)?;
    Some(Observation::Prepared(Time::from(file.modified().ok()?)))
}

/// Reports each preparation. Several can follow each other before the pod's status shows any of them.
pub async fn follow(reporter: Reporter) {
    let written = Arc::new(Notify::new());
    let wake = Arc::clone(&written);
    let config = Config::default().with_event_kinds(EventKindMask::CORE);
    let Ok(mut watcher) = RecommendedWatcher::new(move |_| wake.notify_one(), config) else { return };
    if watcher.watch(Path::new(HOSTS), RecursiveMode::NonRecursive).is_err() {
        return;
    }
    loop {
        if let Some(preparation) = latest() {
            reporter.report(preparation).await;
        }
        written.notified().await;
    }
}
