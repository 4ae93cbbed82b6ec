//! From folders to the manifest files in them, as `kubectl apply -f` finds them.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::error::Error;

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
