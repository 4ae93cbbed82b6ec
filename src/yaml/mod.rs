//! YAML as kubectl and Argo CD read it, which is version 1.1 as go-yaml v2 has it.
//!
//! Libraries do the parsing and the writing. This adds what none of them offers:
//!
//! - Scalars, keys and merges as Go reads them. serde hides how a scalar was written, and `0644` is not `"0644"`.
//! - The line of each value, for messages.
//! - A digest of what a text means.

mod builder;
mod emit;
mod error;
mod events;
mod json;
mod limits;
mod meaning;
mod node;
mod parse;
mod scalar;
mod scalars;
#[cfg(test)]
mod strategies;
mod syntax;

pub use emit::emit;
pub use error::{Cause, Error, MAX_DEPTH};
pub use json::parse_json;
pub use limits::Budget;
pub use meaning::meaning;
pub use node::{Entry, Kind, Node};
#[cfg(test)]
pub use parse::parse;
pub use parse::{FirstDocument, fold_items, parse_first, parse_within};
pub use scalars::fold_values;
pub use syntax::check_syntax;
