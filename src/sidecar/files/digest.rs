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
    policy::{
        keys::Keys,
        validate::{self, SyntaxCheck},
    },
};

/// `None` if the path does not exist. The keys in `yaml` are compared by their meaning.
///
/// A file that is too large to hold in memory is compared as bytes, and its syntax is not checked.
pub fn digest(listing: Listing, yaml: &Keys, syntax: &mut SyntaxCheck) -> Result<Option<Snapshot>, ReadError> {
    let mut entries = Vec::with_capacity(listing.files.len());
    for file in listing.files {
        let (path, key) = (listing.folder.join(&file.name), file.name.to_string_lossy().into_owned());
        let entry = if file.length > validate::MAX_BYTES {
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
