//! Why manifests could not be read.

/// Never quotes the input, which may hold a Secret.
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
