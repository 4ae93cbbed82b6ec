//! The state folder: the baseline file.

use std::{
    fs::{self, OpenOptions},
    io::{self, BufReader, BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{
    decide::memory::{Memory, VERSION},
    model::clock::Time,
    runtime::new_salt,
};

const BASELINE: &str = "baseline.json";

pub struct Store {
    folder: PathBuf,
    /// It shares its snapshots with the memory in use, so it is small and quick to compare.
    saved: Option<Memory>,
    failing: bool,
}

impl Store {
    pub fn new(folder: &Path) -> Self {
        // With no folder at all the user has chosen to keep no state, which needs no warning.
        Self { folder: folder.to_owned(), saved: None, failing: !folder.is_dir() }
    }

    /// What an earlier run left, or else a fresh start, under which the rule for an unsure pod applies.
    pub fn load(&self) -> Memory {
        read(&self.folder.join(BASELINE)).unwrap_or_else(|error| {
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

fn read(path: &Path) -> io::Result<Memory> {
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
