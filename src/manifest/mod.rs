//! Reads manifests, as YAML or JSON, from files, folders and pipes.
//!
//! A file becomes [`Document`]s, which keep their text and line numbers, and those hold [`ManifestObject`]s.

mod document;
mod object;
#[cfg(test)]
mod tests;

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use self::document::split_documents;
pub use self::{
    document::Document,
    object::{ManifestObject, decode_base64, may_be_one_namespace},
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
    split_documents(file, &decode(file, bytes.as_ref())?, &mut Budget::default())
}

/// Every object in order, with lists flattened and empty documents left out.
pub fn objects(documents: &[Document]) -> impl Iterator<Item = ManifestObject<'_>> {
    documents.iter().flat_map(ManifestObject::all_in)
}

/// Why manifests could not be read. It never quotes the input, which may hold a Secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: cannot read it: {source}")]
    Read { file: String, source: std::io::Error },
    #[error("{file}: the folder has manifests only in its subfolders; add -R to read those")]
    OnlyInSubfolders { file: String },
    #[error("{file}: the folder has no files that end in .yaml, .yml or .json")]
    EmptyFolder { file: String },
    #[error("{file}: more than {limit_mib} MiB of manifests; pass fewer at a time")]
    TooLarge { file: String, limit_mib: u64 },
    #[error("{file}:{line}: {cause}")]
    Invalid { file: String, line: usize, cause: String },
}

/// For the commands that report every error, and not only the first.
impl From<Error> for Vec<Error> {
    fn from(error: Error) -> Self {
        vec![error]
    }
}

/// Reads one file after another, within limits that hold for all of them together.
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
        if !is_a_chart_template(path, &bytes) {
            match self.parse(&file, &bytes) {
                Err(error) if !is_a_broken_manifest(&bytes, &error) => {}
                outcome => return outcome,
            }
        }
        self.skipped.push(file);
        Ok(())
    }

    fn load(&mut self, path: &Path) -> Result<(String, Vec<u8>), Error> {
        let (file, bytes) = read_bytes(path, (MAX_MIB << 20) - self.bytes_read)?;
        self.bytes_read += bytes.len() as u64;
        Ok((file, bytes))
    }

    fn parse(&mut self, file: &str, bytes: &[u8]) -> Result<(), Error> {
        self.documents.extend(split_documents(file, &decode(file, bytes)?, &mut self.budget)?);
        Ok(())
    }
}

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The paths, with each folder replaced by its YAML and JSON files in the order of their names.
/// With `recursive`, those in its subfolders count too. A link to a subfolder is not followed.
pub fn expand_folders<P: AsRef<Path>>(paths: &[P], recursive: bool) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        if path == Path::new("-") || !path.is_dir() {
            files.push(path.to_owned());
            continue;
        }
        let found = manifests_in(path, recursive).collect::<Result<Vec<_>, _>>()?;
        if found.is_empty() {
            let file = path.display().to_string();
            let has_deeper_ones = !recursive && manifests_in(path, true).any(|found| found.is_ok());
            return Err(if has_deeper_ones { Error::OnlyInSubfolders { file } } else { Error::EmptyFolder { file } });
        }
        files.extend(found);
    }
    Ok(files)
}

fn manifests_in(folder: &Path, recursive: bool) -> impl Iterator<Item = Result<PathBuf, Error>> {
    let walk = WalkDir::new(folder).min_depth(1).max_depth(if recursive { usize::MAX } else { 1 }).sort_by_file_name();
    walk.into_iter().filter_map(move |entry| match entry {
        Ok(entry) => is_a_manifest_file(entry.path()).then(|| Ok(entry.into_path())),
        Err(error) => {
            let file = error.path().unwrap_or(folder).display().to_string();
            Some(Err(Error::Read { file, source: error.into() }))
        }
    })
}

/// A broken link counts, so that reading it reports it. A named pipe does not, since reading it would never end.
fn is_a_manifest_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && (path.is_file() || !path.exists())
}

const MAX_MIB: u64 = 64;

/// The input's name and its bytes. More than `room` bytes are an error.
fn read_bytes(path: &Path, room: u64) -> Result<(String, Vec<u8>), Error> {
    let is_stdin = path == Path::new("-");
    let file = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
    let mut bytes = Vec::new();
    let outcome = if is_stdin {
        io::stdin().lock().take(room + 1).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|opened| opened.take(room + 1).read_to_end(&mut bytes))
    };
    match outcome {
        Ok(length) if length as u64 > room => Err(Error::TooLarge { file, limit_mib: MAX_MIB }),
        Ok(_) => Ok((file, bytes)),
        Err(source) => Err(Error::Read { file, source }),
    }
}

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark, as PowerShell's `>` writes it.
fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    let (text, encoding, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if !has_errors {
        return Ok(text);
    }
    let before_the_error = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
    Err(Error::Invalid {
        file: file.to_owned(),
        line: before_the_error.matches('\n').count() + 1,
        cause: format!("this is not valid {}; save the file as UTF-8", encoding.name()),
    })
}

/// How a placeholder starts in Helm's and in Jinja's templates.
const PLACEHOLDERS: [&str; 2] = ["{{", "{%"];

/// JSON is indented by up to this much. Deeper down, `apiVersion` is also a field of a patch or a playbook.
const TOP_LEVEL_INDENT: usize = 4;

/// Whether the file is a template of a Helm chart. It may well parse, but its values are not the real ones.
fn is_a_chart_template(path: &Path, bytes: &[u8]) -> bool {
    let Ok(path) = std::path::absolute(path) else { return false };
    let mut folders = path.ancestors().filter(|folder| folder.ends_with("templates"));
    memchr::memmem::find(bytes, b"{{").is_some() && folders.any(|folder| folder.with_file_name("Chart.yaml").is_file())
}

/// Whether a file that does not parse was meant as a manifest, or as values of the argo-cd chart. A Helm template
/// or a CI config was not.
fn is_a_broken_manifest(bytes: &[u8], error: &Error) -> bool {
    // Without the zero bytes, UTF-16 that lacks its byte order mark still shows its keys.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace('\0', "");
    let is_json_object = text.trim_start().starts_with('{') && text.contains("\"apiVersion\"");
    (is_json_object || text.split(['\n', '\r']).any(has_a_telling_key)) && !is_a_template(&text, error)
}

fn has_a_telling_key(line: &str) -> bool {
    let content = line.trim_start_matches(|c: char| c.is_whitespace() || "-{[\u{feff}".contains(c));
    let indent = line.len() - content.len();
    match content.split(':').next().unwrap_or_default().trim_matches(['"', '\'', ' ']) {
        "apiVersion" | "configs" => indent <= TOP_LEVEL_INDENT,
        "kind" => indent == 0,
        _ => false,
    }
}

/// A plain manifest can hold placeholders too, such as those of an alert. But they are inside a value, where they
/// neither start a line nor stop the parser.
fn is_a_template(text: &str, error: &Error) -> bool {
    let Error::Invalid { line, .. } = error else { return false };
    let failed_line = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    PLACEHOLDERS.iter().any(|start| failed_line.contains(start) || text.lines().any(|line| line.starts_with(start)))
}
