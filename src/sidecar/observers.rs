//! The observers that only a sidecar runs: of its files, and of when the kubelet prepares a container of this pod.
//!
//! All containers share one `/etc/hosts`, and the kubelet rewrites it right after it has resolved a container's `env`.
//! Without this evidence a start is only dated less exactly, so no failure to read it is reported.

use std::{fs, path::Path, sync::Arc};

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::{sync::Notify, task::AbortHandle};

use super::files;
use crate::{
    decide::input::{Observation, Wanted, WantedFiles},
    k8s::watch::Reporter,
    model::clock::Time,
    runtime::observers::{ObserverTasks, replace},
};

/// The observers of the pod's file system, together with those of the API.
pub struct SidecarObservers {
    pub all: ObserverTasks,
    /// What `files` was started for.
    wanted_files: Vec<WantedFiles>,
    files: Option<AbortHandle>,
    preparations: Option<AbortHandle>,
}

impl SidecarObservers {
    pub fn new(all: ObserverTasks) -> Self {
        Self { all, wanted_files: Vec::new(), files: None, preparations: None }
    }

    /// Stops the tasks that are no longer wanted as they are, and starts those that are missing.
    pub fn follow(&mut self, mut wanted: Wanted) {
        let (wanted_files, wants_preparations) = (std::mem::take(&mut wanted.files), wanted.preparations);
        self.all.follow(wanted);
        if self.wanted_files != wanted_files {
            let follow = |reporter| files::follow(reporter, wanted_files.clone());
            replace(&mut self.files, (!wanted_files.is_empty()).then(|| self.all.spawn(follow)));
            self.wanted_files = wanted_files;
        }
        if self.preparations.is_some() != wants_preparations {
            let task = wants_preparations.then(|| self.all.spawn(follow_preparations));
            replace(&mut self.preparations, task);
        }
    }
}

const HOSTS: &str = "/etc/hosts";

/// The latest preparation.
pub fn latest_preparation() -> Option<Observation> {
    // The kubelet empties the file first. That must not count as a second preparation.
    let file = fs::metadata(HOSTS).ok().filter(|file| file.len() > 0)?;
    Some(Observation::Prepared(Time::from(file.modified().ok()?)))
}

/// Reports each preparation. Several can follow each other before the pod's status shows any of them.
async fn follow_preparations(reporter: Reporter) {
    let written = Arc::new(Notify::new());
    let wake = Arc::clone(&written);
    let config = Config::default().with_event_kinds(EventKindMask::CORE);
    let Ok(mut watcher) = RecommendedWatcher::new(move |_| wake.notify_one(), config) else { return };
    if watcher.watch(Path::new(HOSTS), RecursiveMode::NonRecursive).is_err() {
        return;
    }
    loop {
        if let Some(preparation) = latest_preparation() {
            reporter.report(preparation).await;
        }
        written.notified().await;
    }
}
