//! The state folder: the baseline file, and the mark that lets the application start.
//!
//! The sidecar sets the mark, and its `postStart` hook waits for it. The folder outlives the sidecar, and even a reboot
//! of the node, so a file alone could be left from an earlier run. The mark is therefore a file that is *locked*. The
//! kernel drops the lock when the sidecar ends, however it ends.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, BufReader, BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::Deserialize;

use crate::{
    decide::memory::{Memory, VERSION},
    model::clock::Time,
    runtime::new_salt,
};

const BASELINE: &str = "baseline.json";

pub struct BaselineFile {
    folder: PathBuf,
    /// It shares its snapshots with the memory in use, so it is small and quick to compare.
    saved: Option<Memory>,
    failing: bool,
}

impl BaselineFile {
    pub fn new(folder: &Path) -> Self {
        // With no folder at all the user has chosen to keep no state, which needs no warning.
        Self { folder: folder.to_owned(), saved: None, failing: !folder.is_dir() }
    }

    /// What an earlier run left, or else a fresh start, under which the rule for an unsure pod applies.
    pub fn load(&self) -> Memory {
        read_baseline(&self.folder.join(BASELINE)).unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!("cannot use the baseline file, and starting without it: {error}");
            }
            Memory::new(new_salt(), Time::now())
        })
    }

    /// Writes only if something differs from the last time.
    pub fn save(&mut self, memory: &Memory) {
        if self.saved.as_ref() == Some(memory) {
            return;
        }
        let result = self.write(memory);
        if let Err(error) = &result
            && !self.failing
        {
            tracing::warn!("cannot write the baseline in {}: {error}", self.folder.display());
        }
        self.saved = result.is_ok().then(|| memory.clone());
        self.failing = result.is_err();
    }

    /// No fsync: a crash of the node restarts the application too, and a damaged file is survived.
    fn write(&self, memory: &Memory) -> io::Result<()> {
        let draft = self.folder.join("baseline.new");
        let mut file =
            BufWriter::new(OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?);
        serde_json::to_writer(&mut file, memory)?;
        file.flush()?;
        fs::rename(draft, self.folder.join(BASELINE))
    }
}

fn read_baseline(path: &Path) -> io::Result<Memory> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let open = || fs::File::open(path).map(BufReader::new);
    let damaged = |error: serde_json::Error| io::Error::other(format!("it is damaged at byte {}", error.column()));
    match serde_json::from_reader(open()?).map_err(damaged)? {
        Header { version: VERSION } => serde_json::from_reader(open()?).map_err(damaged),
        Header { version } => {
            Err(io::Error::other(format!("it has version {version}, and this reroll reads version {VERSION}")))
        }
    }
}

const MARK: &str = "ready";
const MARK_DRAFT: &str = "ready.new";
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
    let file = File::create(folder.join(MARK_DRAFT))?;
    file.try_lock()?;
    fs::rename(folder.join(MARK_DRAFT), folder.join(MARK))?;
    Ok(file)
}

/// The hook's side. Returns once a running sidecar has set the mark, or when the application has waited long enough.
pub fn wait_until_ready(folder: &Path) {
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
