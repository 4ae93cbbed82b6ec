//! The files of one run.

use std::path::PathBuf;

use crate::manifest::{self, Document, Error, ManifestReader};

/// What there is to check.
pub struct CheckInput {
    pub documents: Vec<Document>,
    /// The files that were left out, since they are not plain manifests.
    pub skipped: Vec<String>,
    /// Set for a sweep over a repository's files, of which none may concern reroll.
    pub may_be_unrelated: bool,
}

impl CheckInput {
    /// Unrelated files are skipped if there are several files, or with `skip_unrelated`.
    /// A pipe never is, since an empty or garbled one means that the command before it has failed.
    pub fn read(paths: &[PathBuf], recursive: bool, skip_unrelated: bool) -> Result<Self, Error> {
        let files = manifest::expand_folders(paths, recursive)?;
        let is_a_sweep = skip_unrelated || files.len() > 1;
        let (mut reader, mut may_be_unrelated) = (ManifestReader::default(), true);
        for file in &files {
            if is_a_sweep && file.as_os_str() != "-" && file.is_file() {
                reader.read_unless_unrelated(file)?;
            } else {
                may_be_unrelated = false;
                reader.read(file)?;
            }
        }
        Ok(Self { documents: reader.documents, skipped: reader.skipped, may_be_unrelated })
    }
}
