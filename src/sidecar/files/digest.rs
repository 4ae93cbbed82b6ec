//! Reads the files of a listing, and keeps only their digests.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    path::Path,
};

use super::{error::ReadError, listing::Listing};
use crate::{
    model::{
        digest::Hasher,
        snapshot::{Entry, Snapshot},
    },
    policy::keys::Keys,
};

/// The most that a ConfigMap holds. A larger file is compared as bytes, so that it need not be in memory.
const MAX_YAML_BYTES: u64 = 1 << 20;

/// `None` if the path does not exist. The keys in `yaml` are compared by their meaning.
pub fn digest(listing: Listing, yaml: &Keys) -> Result<Option<Snapshot>, ReadError> {
    let mut entries = Vec::with_capacity(listing.files.len());
    for file in listing.files {
        let (path, key) = (listing.folder.join(&file.name), file.name.to_string_lossy().into_owned());
        let as_yaml = yaml.matches(&key) && file.length <= MAX_YAML_BYTES;
        match digest_file(&path, file.length, as_yaml) {
            Ok(entry) => entries.push((key, entry)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => {
                return Err(ReadError::Changed);
            }
            Err(error) => return Err(ReadError::Io(path, error)),
        }
    }
    Ok(listing.exists.then(|| Snapshot::from_iter(entries)))
}

fn digest_file(path: &Path, length: u64, as_yaml: bool) -> io::Result<Entry> {
    let mut file = File::open(path)?.take(length);
    let entry = if as_yaml {
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        Entry::of(&content, true)
    } else {
        let mut hasher = Hasher::default();
        io::copy(&mut file, hasher.begin(length))?;
        Entry { bytes: hasher.finish(), meaning: None }
    };
    let has_shrunk = file.limit() > 0;
    if has_shrunk { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(entry) }
}
