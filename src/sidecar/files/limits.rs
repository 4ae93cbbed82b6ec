//! How much the sidecar reads from files, so that no folder can exhaust its memory or keep it busy.

/// Of one path or volume.
pub const MAX_BYTES: u64 = 64 << 20;
pub const MAX_FILES: usize = 10_000;
pub const MAX_FOLDERS: usize = 10_000;
pub const MAX_DEPTH: usize = 100;
/// Every name in the folders that are opened. Those that are not watched cost time, but no memory.
pub const MAX_ENTRIES: usize = 100_000;

/// Of all paths together, and again of all volumes together.
const MAX_TOTAL: Size = Size { files: 20_000, name_bytes: 1 << 20 };

/// A limit that was passed. It reads as the end of a message.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Exceeded {
    #[error("it holds more than 64 MiB of watched files")]
    Bytes,
    #[error("it holds more than 10,000 watched files")]
    Files,
    #[error("it holds more than 10,000 folders, counting those that links lead to")]
    Folders,
    #[error("it holds more than 100 levels of folders")]
    Depth,
    #[error("it holds more than 100,000 entries, counting files that are not watched")]
    Entries,
    #[error("with it, the pod would watch more than 20,000 files")]
    TotalFiles,
    #[error("with it, the names of the watched files would take more than 1 MiB")]
    TotalNameBytes,
}

/// What decides the memory that files' digests take. The size of their contents does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub files: usize,
    pub name_bytes: usize,
}

impl Size {
    pub fn plus(self, other: Self) -> Self {
        Self { files: self.files + other.files, name_bytes: self.name_bytes + other.name_bytes }
    }

    pub fn check_as_total(self) -> Result<(), Exceeded> {
        if self.files > MAX_TOTAL.files {
            return Err(Exceeded::TotalFiles);
        }
        if self.name_bytes > MAX_TOTAL.name_bytes {
            return Err(Exceeded::TotalNameBytes);
        }
        Ok(())
    }
}
