//! YAML as kubectl and Argo CD read it, which is version 1.1 as go-yaml v2 has it.
//!
//! This sits on an event parser because serde hides how a scalar was written, and `0644` is not `"0644"`.

mod builder;
mod emit;
mod events;
mod json;
mod meaning;
mod node;
mod parse;
mod scalar;
#[cfg(test)]
mod strategies;

pub use builder::Budget;
pub use emit::emit;
pub use json::parse_json;
pub use meaning::meaning;
pub use node::{Entry, Kind, Node};
#[cfg(test)]
pub use parse::parse;
pub use parse::{parse_first, parse_within};

pub const MAX_DEPTH: usize = 100;

/// Why a text could not be read. It never quotes the text, which may be a Secret's.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub cause: Cause,
}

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
    fn invalid(line: usize, cause: impl Into<String>) -> Self {
        Self { line, cause: Cause::Invalid(cause.into()) }
    }
}
