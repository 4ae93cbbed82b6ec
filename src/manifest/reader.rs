//! Reads one file after another, within limits that hold for all of them together.

use std::path::Path;

use super::{document::Document, error::Error, input, split, unrelated};
use crate::yaml::Budget;

/// The files that were read, and what they hold.
#[derive(Default)]
pub struct ManifestReader {
    pub documents: Vec<Document>,
    /// The files that [`Self::read_unless_unrelated`] left out.
    pub skipped: Vec<String>,
    bytes_read: u64,
    budget: Budget,
}

impl ManifestReader {
    /// Adds the documents of a file. `-` is standard input.
    pub fn read(&mut self, path: &Path) -> Result<(), Error> {
        let (file, bytes) = self.load(path)?;
        self.parse(&file, &bytes)
    }

    /// The same, but it skips a template, and a file that does not parse and does not look like a manifest.
    pub fn read_unless_unrelated(&mut self, path: &Path) -> Result<(), Error> {
        let (file, bytes) = self.load(path)?;
        if !unrelated::is_a_chart_template(path, &bytes) {
            match self.parse(&file, &bytes) {
                Err(error) if !unrelated::is_a_broken_manifest(&bytes, &error) => {}
                outcome => return outcome,
            }
        }
        self.skipped.push(file);
        Ok(())
    }

    fn load(&mut self, path: &Path) -> Result<(String, Vec<u8>), Error> {
        let (file, bytes) = input::read(path, (input::MAX_MIB << 20) - self.bytes_read)?;
        self.bytes_read += bytes.len() as u64;
        Ok((file, bytes))
    }

    fn parse(&mut self, file: &str, bytes: &[u8]) -> Result<(), Error> {
        self.documents.extend(split::documents(file, &input::decode(file, bytes)?, &mut self.budget)?);
        Ok(())
    }
}
