//! Reads a bearer token from a file. No error quotes the file's content.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use http::HeaderValue;

/// Several times a large JWT, and more than most servers take in one header.
const MAX_BYTES: usize = 16 << 10;

/// Each reads as the end of "the token file PATH ...".
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("cannot be read: {0}; check that it is mounted in the sidecar, and that the sidecar's user may read it")]
    Unreadable(#[from] io::Error),
    #[error("is not a regular file")]
    NotAFile,
    #[error("is larger than {} KiB", MAX_BYTES >> 10)]
    TooLarge,
    #[error("is empty")]
    Empty,
    #[error("must hold only the token: one line of ASCII characters, without spaces")]
    NotAToken,
}

/// The value of the `Authorization` header. The file is read anew each time, since tokens are rotated.
pub async fn authorization(file: &str) -> Result<HeaderValue, TokenError> {
    let file = PathBuf::from(file);
    // Off the loop's thread, since a file system can be slow or hang.
    let content = tokio::task::spawn_blocking(move || read(&file)).await.map_err(io::Error::other)??;
    let (text, ..) = encoding_rs::UTF_8.decode(&content);
    let token = text.trim();
    if token.is_empty() {
        return Err(TokenError::Empty);
    }
    if !token.chars().all(|c| c.is_ascii_graphic()) {
        return Err(TokenError::NotAToken);
    }
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| TokenError::NotAToken)?;
    header.set_sensitive(true);
    Ok(header)
}

fn read(file: &Path) -> Result<Vec<u8>, TokenError> {
    // Opening a named pipe would block for ever.
    if !fs::metadata(file)?.is_file() {
        return Err(TokenError::NotAFile);
    }
    let mut content = Vec::new();
    File::open(file)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut content)?;
    if content.len() > MAX_BYTES { Err(TokenError::TooLarge) } else { Ok(content) }
}
