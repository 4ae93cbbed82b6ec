use tokio::task::AbortHandle;

use super::{files, preparations};
use crate::{
    decide::input::{Wanted, WantedFiles},
    runtime::observers::{self, ObserverTasks},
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
            observers::replace(&mut self.files, (!wanted_files.is_empty()).then(|| self.all.spawn(follow)));
            self.wanted_files = wanted_files;
        }
        if self.preparations.is_some() != wants_preparations {
            let task = wants_preparations.then(|| self.all.spawn(preparations::follow));
            observers::replace(&mut self.preparations, task);
        }
    }
}
