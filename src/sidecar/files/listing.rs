//! Lists the watched files of a path or volume, and digests them. Metadata is enough to tell that nothing has changed.
//!
//! Limits keep any folder from exhausting the sidecar's memory or keeping it busy. The walk is our own because
//! `walkdir` follows a link and opens a folder before its filter can skip them.

use std::{
    fs::{self, DirEntry, File, Metadata},
    io::{self, ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use super::filter::{Filter, is_internal};
use crate::{
    model::{
        clock::Time,
        digest::Hasher,
        snapshot::{Entry, Snapshot},
    },
    policy::{
        gate::{self, SyntaxCheck},
        keys::Keys,
    },
};

#[derive(Default)]
pub struct FileListing {
    /// The folder that the files' names are relative to.
    pub folder: PathBuf,
    /// Sorted by name.
    pub files: Vec<ListedFile>,
    pub size: FileCount,
    pub exists: bool,
    /// The last time that a watched file may have been written, added or removed.
    pub written: Option<Time>,
    /// Differs whenever a watched file was written, added or removed. Other files do not affect it.
    pub version: String,
}

pub struct ListedFile {
    pub name: PathBuf,
    pub length: u64,
    inode: u64,
    changed: Time,
}

/// `taken` is what other paths or volumes hold of the limit that they share with this one.
///
/// `before_reading` is called with each folder before it is opened, and with each link to a watched file. A watch that
/// it sets up there misses nothing that this listing misses.
pub fn list(
    path: &Path,
    filter: &Filter,
    taken: FileCount,
    before_reading: &mut dyn FnMut(&Path),
) -> Result<FileListing, ReadError> {
    // The kubelet and CSI drivers swap this link. Resolving it once gives one whole state.
    let link = path.join("..data");
    let (root, swapped) = match fs::read_link(&link) {
        Ok(target) => (path.join(target), fs::symlink_metadata(&link).ok().map(|link| change_time(&link))),
        Err(_) => (path.to_owned(), None),
    };
    let mut walk = FolderWalk {
        filter,
        taken,
        before_reading,
        is_swapped_whole: swapped.is_some(),
        listing: FileListing::default(),
        open_folders: Vec::new(),
        entries: 0,
        folders: 0,
        bytes: 0,
    };
    walk.visit_root(&root)?;
    let mut listing = walk.listing;
    listing.written = swapped.or(listing.written.max(last_swap_on_the_way(path)));
    listing.files.sort_unstable_by(|a, b| a.name.as_os_str().cmp(b.name.as_os_str()));
    listing.version = version_of(&listing);
    Ok(listing)
}

/// A link on the way to the path may have been swapped for one to older files.
fn last_swap_on_the_way(path: &Path) -> Option<Time> {
    let steps = path.ancestors().filter_map(|step| fs::symlink_metadata(step).ok());
    steps.filter(Metadata::is_symlink).map(|link| change_time(&link)).max()
}

fn version_of(listing: &FileListing) -> String {
    let mut version = Hasher::default();
    version.add(listing.folder.as_os_str().as_encoded_bytes());
    for ListedFile { name, length, inode, changed } in &listing.files {
        version.add(name.as_os_str().as_encoded_bytes()).add(format!("{inode} {length} {}", changed.0));
    }
    version.finish().to_string()
}

/// The inode's change time, which a rename or a copy cannot set back.
fn change_time(meta: &Metadata) -> Time {
    Time(jiff::Timestamp::new(meta.ctime(), meta.ctime_nsec().try_into().unwrap_or(0)).unwrap_or_default())
}

/// Takes one entry at a time and keeps only the watched files, so a folder's size does not affect its memory.
struct FolderWalk<'a> {
    filter: &'a Filter,
    taken: FileCount,
    before_reading: &'a mut dyn FnMut(&Path),
    /// The files are behind a `..data` link, so one that vanishes means that a newer state has replaced this one.
    is_swapped_whole: bool,
    listing: FileListing,
    /// The device and inode of each folder from the root down to the current one.
    open_folders: Vec<(u64, u64)>,
    entries: usize,
    folders: usize,
    bytes: u64,
}

impl FolderWalk<'_> {
    fn visit_root(&mut self, root: &Path) -> Result<(), ReadError> {
        let Some(meta) = self.unless_absent(root, fs::metadata(root))? else { return Ok(()) };
        self.listing.exists = true;
        if meta.is_dir() {
            root.clone_into(&mut self.listing.folder);
            return self.visit_folder(root, Path::new(""), &meta);
        }
        // A single file is keyed by its own name.
        let (Some(folder), Some(name)) = (root.parent(), root.file_name()) else { return Ok(()) };
        folder.clone_into(&mut self.listing.folder);
        if meta.is_file() && self.filter.wants_file(&name.to_string_lossy()) {
            self.add_file(name.into(), &meta)?;
        }
        Ok(())
    }

    fn visit_folder(&mut self, path: &Path, name: &Path, meta: &Metadata) -> Result<(), ReadError> {
        let identity = (meta.dev(), meta.ino());
        let links_back_up = self.open_folders.contains(&identity);
        if links_back_up {
            return Ok(());
        }
        self.folders += 1;
        refuse_if(self.folders > MAX_FOLDERS, FileLimitExceeded::Folders)?;
        refuse_if(self.open_folders.len() > MAX_DEPTH, FileLimitExceeded::Depth)?;
        // Only the folder's own time shows that a file was removed.
        self.note_written(meta);
        (self.before_reading)(path);
        let Some(entries) = self.unless_absent(path, fs::read_dir(path))? else { return Ok(()) };
        self.open_folders.push(identity);
        for entry in entries {
            let Some(entry) = self.unless_absent(path, entry)? else { break };
            self.visit_entry(&entry, name)?;
        }
        self.open_folders.pop();
        Ok(())
    }

    fn visit_entry(&mut self, entry: &DirEntry, folder: &Path) -> Result<(), ReadError> {
        self.entries += 1;
        refuse_if(self.entries > MAX_ENTRIES, FileLimitExceeded::Entries)?;
        if is_internal(&entry.file_name()) {
            return Ok(());
        }
        let name = folder.join(entry.file_name());
        let key = name.to_string_lossy();
        let is_plain_file = entry.file_type().is_ok_and(|kind| kind.is_file());
        let wanted_as_file = self.filter.wants_file(&key);
        let wanted_as_folder = !is_plain_file && self.filter.wants_folder(&key);
        if !wanted_as_file && !wanted_as_folder {
            return Ok(());
        }
        let path = entry.path();
        let Some(meta) = self.unless_absent(&path, fs::metadata(&path))? else { return Ok(()) };
        if meta.is_dir() && wanted_as_folder {
            self.visit_folder(&path, &name, &meta)?;
        } else if meta.is_file() && wanted_as_file {
            if !is_plain_file {
                // The link's target may be in a folder that is not watched.
                (self.before_reading)(&path);
            }
            self.add_file(name, &meta)?;
        }
        Ok(())
    }

    fn add_file(&mut self, name: PathBuf, meta: &Metadata) -> Result<(), FileLimitExceeded> {
        self.bytes = self.bytes.saturating_add(meta.len());
        self.listing.size = self.listing.size.plus(FileCount { files: 1, name_bytes: name.to_string_lossy().len() });
        refuse_if(self.bytes > MAX_BYTES, FileLimitExceeded::Bytes)?;
        refuse_if(self.listing.size.files > MAX_FILES, FileLimitExceeded::Files)?;
        self.listing.size.plus(self.taken).check_as_total()?;
        self.note_written(meta);
        self.listing.files.push(ListedFile { name, length: meta.len(), inode: meta.ino(), changed: change_time(meta) });
        Ok(())
    }

    fn note_written(&mut self, meta: &Metadata) {
        self.listing.written = self.listing.written.max(Some(change_time(meta)));
    }

    /// `None` if `path` leads nowhere: it is gone, or is a dangling or looping link. No program can read it either.
    fn unless_absent<T>(&self, path: &Path, result: io::Result<T>) -> Result<Option<T>, ReadError> {
        let error = match result {
            Ok(found) => return Ok(Some(found)),
            Err(error) => error,
        };
        let is_loop = Errno::from_io_error(&error) == Some(Errno::LOOP);
        if !is_loop && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            return Err(ReadError::Io(path.to_owned(), error));
        }
        if self.is_swapped_whole { Err(ReadError::Changed) } else { Ok(None) }
    }
}

fn refuse_if(is_exceeded: bool, limit: FileLimitExceeded) -> Result<(), FileLimitExceeded> {
    if is_exceeded { Err(limit) } else { Ok(()) }
}

/// `None` if the path does not exist. The keys in `yaml` are compared by their meaning.
///
/// A file that is too large to hold in memory is compared as bytes, and its syntax is not checked.
pub fn digest(listing: FileListing, yaml: &Keys, syntax: &mut SyntaxCheck) -> Result<Option<Snapshot>, ReadError> {
    let mut entries = Vec::with_capacity(listing.files.len());
    for file in listing.files {
        let (path, key) = (listing.folder.join(&file.name), file.name.to_string_lossy().into_owned());
        let entry = if file.length > gate::MAX_BYTES {
            syntax.skip_too_large(&key);
            digest_as_a_stream(&path, file.length)
        } else if yaml.matches(&key) || syntax.covers(&key) {
            let content = read(&path, file.length).inspect(|content| syntax.take(&key, content));
            content.map(|content| Entry::of(&content, yaml.matches(&key)))
        } else {
            digest_as_a_stream(&path, file.length)
        };
        match entry {
            Ok(entry) => entries.push((key, entry)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => {
                return Err(ReadError::Changed);
            }
            Err(error) => return Err(ReadError::Io(path, error)),
        }
    }
    Ok(listing.exists.then(|| Snapshot::from_iter(entries)))
}

fn read(path: &Path, length: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    copy(path, length, &mut content)?;
    Ok(content)
}

fn digest_as_a_stream(path: &Path, length: u64) -> io::Result<Entry> {
    let mut hasher = Hasher::default();
    copy(path, length, hasher.begin(length))?;
    Ok(Entry { bytes: hasher.finish(), meaning: None })
}

/// Fails if the file has shrunk since it was listed.
fn copy(path: &Path, length: u64, to: &mut impl io::Write) -> io::Result<()> {
    let copied = io::copy(&mut File::open(path)?.take(length), to)?;
    if copied < length { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}

/// Of one path or volume.
pub const MAX_BYTES: u64 = 64 << 20;
pub const MAX_FILES: usize = 10_000;
const MAX_FOLDERS: usize = 10_000;
pub const MAX_DEPTH: usize = 100;
/// Every name in the folders that are opened. Those that are not watched cost time, but no memory.
pub const MAX_ENTRIES: usize = 100_000;

/// Of all paths together, and again of all volumes together.
const MAX_TOTAL: FileCount = FileCount { files: 20_000, name_bytes: 1 << 20 };

/// A limit that was passed. It reads as the end of a message.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum FileLimitExceeded {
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
pub struct FileCount {
    pub files: usize,
    pub name_bytes: usize,
}

impl FileCount {
    pub fn plus(self, other: Self) -> Self {
        Self { files: self.files + other.files, name_bytes: self.name_bytes + other.name_bytes }
    }

    pub fn check_as_total(self) -> Result<(), FileLimitExceeded> {
        if self.files > MAX_TOTAL.files {
            return Err(FileLimitExceeded::TotalFiles);
        }
        if self.name_bytes > MAX_TOTAL.name_bytes {
            return Err(FileLimitExceeded::TotalNameBytes);
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}: {1}; let the sidecar's user read it, or leave it out with reroll/ignore")]
    Io(PathBuf, io::Error),
    #[error("{0}; watch a smaller folder, or leave folders out with reroll/ignore")]
    TooLarge(#[from] FileLimitExceeded),
    #[error("it changes whenever it is read, or its ..data holds a dangling link")]
    Changed,
}
