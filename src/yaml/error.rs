//! Why a text could not be read.

/// How deep lists and mappings may be nested.
pub const MAX_DEPTH: usize = 100;

/// A mistake and its line. It never quotes the text, which may be a Secret's.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub cause: Cause,
}

/// Only `Invalid` means that kubectl and Argo CD are sure to refuse the text.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    /// go-yaml refuses this too.
    #[error("{0}")]
    Invalid(String),
    /// go-yaml may well accept this.
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("more than {0} nodes once aliases are expanded")]
    TooManyNodes(usize),
    #[error("more than {0} MiB of text once aliases are expanded")]
    TooManyBytes(usize),
}

impl Error {
    pub(super) fn invalid(line: usize, cause: impl Into<String>) -> Self {
        Self { line, cause: Cause::Invalid(cause.into()) }
    }
}
