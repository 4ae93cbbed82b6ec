//! The inotify watches of all paths and volumes.
//!
//! None is recursive: `notify` would walk into ignored folders and follow every link, without a limit.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::inbox::{DueWork, Inbox};

pub struct Watches {
    /// One for the whole sidecar, since a node allows each user few of them. `None` while it has none left.
    watcher: Option<RecommendedWatcher>,
    inboxes: Vec<Arc<Inbox>>,
    work_is_due: Arc<Notify>,
    /// What each inbox needs watched, by its index. Paths can overlap.
    needed: BTreeMap<usize, BTreeSet<PathBuf>>,
    /// The node had no watch left for one of them.
    ran_out: bool,
}

impl Watches {
    pub fn new(inboxes: Vec<Arc<Inbox>>, work_is_due: Arc<Notify>) -> Self {
        Self { watcher: None, inboxes, work_is_due, needed: BTreeMap::new(), ran_out: false }
    }

    /// Whether the node granted every watch that was asked for.
    pub fn are_complete(&self) -> bool {
        self.watcher.is_some() && !self.ran_out
    }

    /// Call before a round in which every path asks for its watches again.
    pub fn retry(&mut self) {
        self.ran_out = false;
        if self.watcher.is_none() {
            self.watcher = self.start_watcher().inspect_err(|error| tracing::debug!("polling files: {error}")).ok();
        }
    }

    fn start_watcher(&self) -> notify::Result<RecommendedWatcher> {
        let (inboxes, work_is_due) = (self.inboxes.clone(), Arc::clone(&self.work_is_due));
        let handler = move |event: notify::Result<Event>| {
            for inbox in &inboxes {
                if let Some(work) = event.as_ref().map_or(Some(DueWork::List), |event| inbox.work_for(event)) {
                    inbox.add(work);
                    work_is_due.notify_one();
                }
            }
        };
        // Our own reading opens and closes files, so those events are left out.
        RecommendedWatcher::new(handler, Config::default().with_event_kinds(EventKindMask::CORE))
    }

    /// Repeating this is cheap, and moves the watch if the name now leads to another file or folder.
    pub fn watch(&mut self, path: &Path) {
        let Some(watcher) = &mut self.watcher else { return };
        // Other errors mean that the path is gone or closed to us. The poll covers those.
        if let Err(error) = watcher.watch(path, RecursiveMode::NonRecursive) {
            self.ran_out |= matches!(error.kind, notify::ErrorKind::MaxFilesWatch);
        }
    }

    /// Notes all that the inbox at `index` has watched now, and drops the watches that nothing needs any more.
    pub fn keep_only(&mut self, index: usize, paths: BTreeSet<PathBuf>) {
        let former = self.needed.insert(index, paths).unwrap_or_default();
        let Some(watcher) = &mut self.watcher else { return };
        for path in former {
            if !self.needed.values().any(|needed| needed.contains(&path)) {
                // The watch of a deleted folder is gone already.
                let _ = watcher.unwatch(&path);
            }
        }
    }
}
