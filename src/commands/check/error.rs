//! Why a run ended with no findings.

use crate::{argocd::worker, manifest};

/// Why the input could not be checked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Manifest(#[from] manifest::Error),
    /// What a failed `helm template |` leaves behind.
    #[error("the input holds no manifests; if a command made it, see whether that failed")]
    Empty,
    #[error(transparent)]
    Lint(#[from] worker::Error),
}
