//! Why a path or volume cannot be read.

use std::{io, path::PathBuf};

use super::limits::Exceeded;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}: {1}; let the sidecar's user read it, or leave it out with reroll/ignore")]
    Io(PathBuf, io::Error),
    #[error("{0}; watch a smaller folder, or leave folders out with reroll/ignore")]
    TooLarge(#[from] Exceeded),
    #[error("it changes whenever it is read, or its ..data holds a dangling link")]
    Changed,
}
