//! Reads manifests, as YAML or JSON, for `inject`, `check` and `plan`.

mod document;
mod error;
mod folders;
mod input;
mod object;
mod reader;
mod split;
#[cfg(test)]
mod tests;
mod unrelated;

use std::path::Path;

pub use self::{
    document::Document, error::Error, folders::expand_folders, object::ManifestObject, reader::ManifestReader,
};
use crate::yaml::Budget;

/// Reads files and folders in order, and with `recursive` also subfolders. `-`, or no path at all, is standard input.
pub fn read<P: AsRef<Path>>(paths: &[P], recursive: bool) -> Result<Vec<Document>, Error> {
    let files = if paths.is_empty() { vec!["-".into()] } else { expand_folders(paths, recursive)? };
    let mut reader = ManifestReader::default();
    for file in &files {
        reader.read(file)?;
    }
    Ok(reader.documents)
}

/// Reads manifests that are already in memory. `file` names them in errors.
pub fn parse(file: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Document>, Error> {
    split::documents(file, &input::decode(file, bytes.as_ref())?, &mut Budget::default())
}

/// Every object in order, with lists flattened and empty documents left out.
pub fn objects(documents: &[Document]) -> impl Iterator<Item = ManifestObject<'_>> {
    documents.iter().flat_map(ManifestObject::all_in)
}
