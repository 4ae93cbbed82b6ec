//! Digests a file, a folder or a mounted volume.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{
    decide::baseline::timeline::Sighting,
    model::{
        clock::Time,
        digest::Hasher,
        snapshot::{Entry, Snapshot},
    },
    policy::{keys::Keys, peers::Marks, watched::Watched},
};

const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 10_000;
const MAX_DEPTH: usize = 100;
/// The most that a ConfigMap holds. A larger file is compared as bytes, so that it need not be in memory.
const MAX_YAML_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}: {1}; let the sidecar's user read it, or leave it out with reroll/ignore")]
    Io(String, io::Error),
    #[error("it holds more than {0}; watch a smaller folder")]
    TooLarge(&'static str),
    #[error("it changes whenever it is read, or its ..data holds a dangling link")]
    Changed,
}

/// What a look at the metadata shows, which is enough to tell that nothing has changed.
#[derive(Default)]
pub struct Listing {
    files: Vec<(String, PathBuf, u64)>,
    exists: bool,
    written: Option<Time>,
    pub version: String,
}

/// Files that are not relevant are left out, so they need not be readable and cost nothing.
pub fn list(path: &Path, watched: &Watched) -> Result<Listing, Error> {
    // The kubelet and CSI drivers swap this link. Resolving it once gives one whole state.
    let link = path.join("..data");
    let (root, swapped) = match fs::read_link(&link) {
        Ok(target) => (path.join(target), fs::symlink_metadata(&link).ok().map(|link| changed(&link))),
        Err(_) => (path.to_owned(), None),
    };
    // A link on the way may have been swapped for one to older files.
    let links = path.ancestors().filter_map(|step| fs::symlink_metadata(step).ok()).filter(Metadata::is_symlink);
    let mut listing = Listing { written: links.map(|link| changed(&link)).max(), ..Listing::default() };
    let (mut version, mut bytes) = (Hasher::default(), 0_u64);
    let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter();
    for (count, entry) in walk
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".."))
        .enumerate()
    {
        let (meta, entry) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok(found) => found,
            Err(error) => match (error.path().unwrap_or(path).display().to_string(), error.into_io_error()) {
                (file, Some(error)) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    return Err(Error::Io(file, error));
                }
                _ if swapped.is_some() => return Err(Error::Changed),
                // Absent, a dangling link, or a link to a folder above it.
                _ => continue,
            },
        };
        listing.exists = true;
        let key = entry
            .path()
            .strip_prefix(&root)
            .ok()
            .filter(|_| entry.depth() > 0)
            .map_or(entry.file_name(), Path::as_os_str);
        let key = key.to_string_lossy().into_owned();
        let is_relevant = meta.is_file() && watched.is_relevant(&key, Marks::default());
        if is_relevant || meta.is_dir() {
            listing.written = listing.written.max(Some(changed(&meta)));
            version.add(entry.path().as_os_str().as_encoded_bytes()).add(format!(
                "{} {} {}",
                meta.ino(),
                meta.len(),
                changed(&meta).0
            ));
        }
        if is_relevant {
            bytes = bytes.saturating_add(meta.len());
            listing.files.push((key, entry.path().to_owned(), meta.len()));
        }
        let limits = [
            (bytes > MAX_BYTES, "64 MiB"),
            (count > MAX_FILES, "10,000 files"),
            (entry.depth() > MAX_DEPTH, "100 levels of folders"),
        ];
        if let Some((_, limit)) = limits.into_iter().find(|(passed, _)| *passed) {
            return Err(Error::TooLarge(limit));
        }
    }
    listing.written = swapped.or(listing.written);
    listing.version = version.finish().to_string();
    Ok(listing)
}

impl Listing {
    pub fn digest(self, yaml: &Keys) -> Result<Sighting, Error> {
        let mut keys = std::collections::BTreeMap::new();
        for (key, path, length) in self.files {
            let entry = digest_file(&path, length, yaml.matches(&key) && length <= MAX_YAML_BYTES);
            keys.insert(
                key,
                entry.map_err(|error| match error.kind() {
                    ErrorKind::NotFound | ErrorKind::UnexpectedEof => Error::Changed,
                    _ => Error::Io(path.display().to_string(), error),
                })?,
            );
        }
        Ok(Sighting {
            keys: self.exists.then(|| Snapshot::from_iter(keys)),
            version: self.version,
            edited: self.written,
            ..Sighting::default()
        })
    }
}

fn digest_file(path: &Path, length: u64, as_yaml: bool) -> io::Result<Entry> {
    let mut file = File::open(path)?.take(length);
    let (mut hasher, mut chunk) = (Hasher::default(), Vec::new());
    hasher.begin(length);
    while file.limit() > 0 {
        chunk.clear();
        if (&mut file).take(if as_yaml { length } else { 1 << 16 }).read_to_end(&mut chunk)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        hasher.more(&chunk);
    }
    Ok(if as_yaml { Entry::of(&chunk, true) } else { Entry { bytes: hasher.finish(), meaning: None } })
}

/// The inode's change time, which a rename or a copy cannot set back.
fn changed(meta: &Metadata) -> Time {
    Time(jiff::Timestamp::new(meta.ctime(), meta.ctime_nsec().try_into().unwrap_or(0)).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn read(path: &Path) -> Option<Snapshot> {
        list(path, &Watched::everything()).unwrap().digest(&Keys::default()).unwrap().keys
    }

    #[test]
    fn a_volume_reads_like_the_source_that_it_came_from() {
        let volume = tempfile::tempdir().unwrap();
        let large = "x".repeat(200_000);
        for (folder, value) in [("..old", "old"), ("..new", large.as_str())] {
            fs::create_dir_all(volume.path().join(folder).join("sub")).unwrap();
            fs::write(volume.path().join(folder).join("sub/key"), value).unwrap();
            fs::write(volume.path().join(folder).join("empty"), "").unwrap();
        }
        symlink("..new", volume.path().join("..data")).unwrap();
        assert_eq!(read(volume.path()), Some(Snapshot::of(&[("sub/key", &large), ("empty", "")])));
    }

    #[test]
    fn a_single_file_is_keyed_by_its_name_and_an_absent_one_has_no_keys() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("tls.crt");
        assert_eq!(read(&file), None);
        fs::write(&file, "1").unwrap();
        assert_eq!(read(&file), Some(Snapshot::of(&[("tls.crt", "1")])));
    }

    #[test]
    fn dangling_and_looping_links_are_passed_over() {
        let folder = tempfile::tempdir().unwrap();
        symlink("nowhere", folder.path().join("dangling")).unwrap();
        symlink(".", folder.path().join("loop")).unwrap();
        assert_eq!(read(folder.path()), Some(Snapshot::default()));
    }

    #[test]
    fn files_that_the_globs_leave_out_are_not_read() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.crt"), "1").unwrap();
        File::create(folder.path().join("huge.log")).unwrap().set_len(MAX_BYTES + 1).unwrap();
        let watched = Watched { ignored: Keys::from_iter(["*.log"]), ..Watched::everything() };
        let keys = list(folder.path(), &watched).unwrap().digest(&Keys::default()).unwrap().keys;
        assert_eq!(keys, Some(Snapshot::of(&[("a.crt", "1")])));
    }

    #[test]
    fn too_much_is_refused_before_any_of_it_is_read() {
        let folder = tempfile::tempdir().unwrap();
        File::create(folder.path().join("huge")).unwrap().set_len(MAX_BYTES + 1).unwrap();
        assert!(matches!(list(folder.path(), &Watched::everything()), Err(Error::TooLarge("64 MiB"))));
    }
}
