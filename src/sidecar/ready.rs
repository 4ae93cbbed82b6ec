//! The mark that lets the application start: the sidecar sets it, and its `postStart` hook waits for it.
//!
//! The state folder outlives the sidecar, and even a reboot of the node, so a file alone could be left from an earlier
//! run. The mark is therefore a file that is *locked*. The kernel drops the lock when the sidecar ends, however it ends.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

const MARK: &str = "ready";
const DRAFT: &str = "ready.new";
/// With the kubelet's own delay, the application then starts within 10 s of the sidecar.
const LONGEST_WAIT: Duration = crate::decide::memory::LONGEST_HOOK;
const POLL: Duration = Duration::from_millis(10);

/// The sidecar's side. The mark counts from [`Self::set`] until this value is dropped.
pub struct ReadyMark {
    folder: PathBuf,
    /// The locked file, or why there is none. `None` until the mark is set.
    lock: Option<io::Result<File>>,
}

impl ReadyMark {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), lock: None }
    }

    /// Lets the application start. Only the first call does anything. If it fails, the hook gives up by itself.
    pub fn set(&mut self) {
        self.lock.get_or_insert_with(|| create_locked(&self.folder));
    }
}

/// The file is locked before it gets its name, so the hook and the sidecar never compete for the lock.
fn create_locked(folder: &Path) -> io::Result<File> {
    let file = File::create(folder.join(DRAFT))?;
    file.try_lock()?;
    fs::rename(folder.join(DRAFT), folder.join(MARK))?;
    Ok(file)
}

/// The hook's side. Returns once a running sidecar has set the mark, or when the application has waited long enough.
pub fn wait(folder: &Path) {
    let began = Instant::now();
    while !is_set(folder) && began.elapsed() < LONGEST_WAIT {
        std::thread::sleep(POLL);
    }
}

fn is_set(folder: &Path) -> bool {
    let Ok(file) = File::open(folder.join(MARK)) else { return false };
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leftover_file_does_not_count_until_this_run_sets_the_mark() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(MARK), "").unwrap();
        let mut mark = ReadyMark::new(folder.path());
        assert!(!is_set(folder.path()));
        mark.set();
        assert!(is_set(folder.path()));
    }

    #[test]
    fn a_hook_that_is_testing_a_leftover_file_cannot_keep_the_mark_from_being_set() {
        let folder = tempfile::tempdir().unwrap();
        let leftover = File::create(folder.path().join(MARK)).unwrap();
        leftover.lock_shared().unwrap();
        let mut mark = ReadyMark::new(folder.path());
        mark.set();
        assert!(is_set(folder.path()));
    }
}
