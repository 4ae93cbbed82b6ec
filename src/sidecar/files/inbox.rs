//! Sorts file system events: which of them concern a path or volume, and how much work they call for.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use notify::{Event, EventKind, event::ModifyKind};

use super::filter::{Filter, is_internal};

/// From least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DueWork {
    /// Look at the metadata, and read the files only if it differs.
    List,
    /// A watched file was touched. Timestamps are too coarse to show every write, so read the files in any case.
    Read,
}

/// The work that is due for one path or volume. The watcher's thread adds to it, and the reader takes it.
pub struct Inbox {
    pub path: PathBuf,
    pub filter: Filter,
    state: Mutex<State>,
}

struct State {
    due: Option<DueWork>,
    /// Where the path's links last led.
    real_path: PathBuf,
}

impl Inbox {
    pub fn new(path: PathBuf, filter: Filter) -> Self {
        Self { state: Mutex::new(State { due: None, real_path: path.clone() }), path, filter }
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

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use notify::event::{CreateKind, DataChange};

    use super::*;

    #[test]
    fn only_an_event_on_a_watched_file_has_the_files_read() {
        let inbox = Inbox::new("/data/tls".into(), Filter::of(&["*.crt"], &["old"]));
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
