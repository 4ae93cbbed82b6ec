//! Reads manifests, as YAML or JSON, for `inject`, `check` and `plan`.

mod document;
mod error;
mod input;
mod object;
mod split;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use self::{document::Document, error::Error, input::expand_folders, object::Object};
use crate::yaml::Budget;

/// Reads the files in order. `-`, or no file at all, is standard input.
pub fn read<P: AsRef<Path>>(paths: &[P]) -> Result<Vec<Document>, Error> {
    let mut paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
    if paths.is_empty() {
        paths.push(Path::new("-"));
    }
    let (mut room, mut budget) = (input::MAX_MIB << 20, Budget::default());
    let mut documents = Vec::new();
    for path in paths {
        let (file, bytes) = input::read(path, room)?;
        room -= bytes.len() as u64;
        documents.extend(split::documents(&file, &input::decode(&file, &bytes)?, &mut budget)?);
    }
    Ok(documents)
}

/// Reads manifests that are already in memory. `file` names them in errors.
pub fn parse(file: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Document>, Error> {
    split::documents(file, &input::decode(file, bytes.as_ref())?, &mut Budget::default())
}

/// Every object in order, with lists flattened and empty documents left out.
pub fn objects(documents: &[Document]) -> impl Iterator<Item = Object<'_>> {
    documents.iter().flat_map(Object::all_in)
}
