//! The inotify watches of all paths and volumes, and how much work each of their events calls for.
//!
//! No watch is recursive: `notify` would walk into ignored folders and follow every link, without a limit.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind};
use tokio::sync::Notify;

use super::filter::{Filter, is_internal};

pub struct InotifyWatches {
    /// One for the whole sidecar, since a node allows each user few of them. `None` while it has none left.
    watcher: Option<RecommendedWatcher>,
    inboxes: Vec<Arc<PathEvents>>,
    work_is_due: Arc<Notify>,
    /// What each inbox needs watched, by its index. Paths can overlap.
    needed: BTreeMap<usize, BTreeSet<PathBuf>>,
    /// The node had no watch left for one of them.
    ran_out: bool,
}

impl InotifyWatches {
    pub fn new(inboxes: Vec<Arc<PathEvents>>, work_is_due: Arc<Notify>) -> Self {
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

/// From least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DueWork {
    /// Look at the metadata, and read the files only if it differs.
    List,
    /// A watched file was touched. Timestamps are too coarse to show every write, so read the files in any case.
    Read,
}

/// The work that is due for one path or volume. The watcher's thread adds to it, and the reader takes it.
pub struct PathEvents {
    pub path: PathBuf,
    pub filter: Filter,
    state: Mutex<PathEventsState>,
}

struct PathEventsState {
    due: Option<DueWork>,
    /// Where the path's links last led.
    real_path: PathBuf,
}

impl PathEvents {
    pub fn new(path: PathBuf, filter: Filter) -> Self {
        Self { state: Mutex::new(PathEventsState { due: None, real_path: path.clone() }), path, filter }
    }

    pub fn add(&self, work: DueWork) {
        let mut state = self.state();
        state.due = state.due.max(Some(work));
    }

    pub fn take(&self) -> Option<DueWork> {
        self.state().due.take()
    }

    /// Follows the path's links anew. While they lead nowhere, the last target stays, since it may come back.
    pub fn resolve(&self) -> PathBuf {
        if let Ok(real_path) = self.path.canonicalize() {
            self.state().real_path = real_path;
        }
        self.state().real_path.clone()
    }

    pub fn work_for(&self, event: &Event) -> Option<DueWork> {
        if event.need_rescan() {
            return Some(DueWork::List);
        }
        let is_write = matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)));
        event.paths.iter().filter_map(|touched| self.work_for_path(touched, is_write)).max()
    }

    fn work_for_path(&self, touched: &Path, is_write: bool) -> Option<DueWork> {
        if touched == self.path {
            return Some(DueWork::Read);
        }
        match touched.strip_prefix(&self.path) {
            Ok(name) => self.work_for_entry(name, is_write),
            Err(_) => self.is_on_the_way(touched).then_some(DueWork::List),
        }
    }

    fn work_for_entry(&self, name: &Path, is_write: bool) -> Option<DueWork> {
        let key = name.to_string_lossy();
        if name.iter().any(is_internal) {
            return Some(DueWork::List);
        }
        if self.filter.wants_file(&key) {
            return Some(DueWork::Read);
        }
        // The event does not say whether the entry is a link to a folder.
        (!is_write && self.filter.wants_folder(&key)).then_some(DueWork::List)
    }

    /// Any step of the way to the path may appear, or be swapped for another.
    fn is_on_the_way(&self, touched: &Path) -> bool {
        let step = if touched.ends_with("..data") { touched.parent().unwrap_or(touched) } else { touched };
        self.path.starts_with(step) || self.state().real_path.starts_with(step)
    }

    fn state(&self) -> MutexGuard<'_, PathEventsState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use notify::event::{CreateKind, DataChange};

    use super::*;

    #[test]
    fn only_an_event_on_a_watched_file_has_the_files_read() {
        let inbox = PathEvents::new("/data/tls".into(), Filter::of(&["*.crt"], &["old"]));
        let (write, create) =
            (EventKind::Modify(ModifyKind::Data(DataChange::Any)), EventKind::Create(CreateKind::Any));
        let cases = [
            (write, "/data/tls/sub/a.crt", Some(DueWork::Read)),
            (write, "/data/tls/app.log", None),
            (write, "/data/tls/old/a.crt", None),
            (create, "/data/tls/old", None),
            (create, "/data/tls/sub", Some(DueWork::List)),
            (create, "/data/tls/..data", Some(DueWork::List)),
            (create, "/data/..data", Some(DueWork::List)),
            (create, "/data", Some(DueWork::List)),
            (create, "/data/other/..data", None),
            (write, "/data/other/a.crt", None),
        ];
        for (kind, path, work) in cases {
            assert_eq!(inbox.work_for(&Event::new(kind).add_path(path.into())), work, "{kind:?} {path}");
        }
    }
}
