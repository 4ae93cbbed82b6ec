//! What a check of a source's values found.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::premise::Affected;

/// Only an error holds restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// One mistake in one key. It never quotes a value that can hold a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub key: String,
    /// Within the value, from 1.
    pub line: Option<usize>,
    /// Holds no line number, so that a mistake that merely moves stays the same mistake.
    pub cause: String,
    /// What the program will do.
    pub effect: String,
    pub fix: String,
    /// The components that it affects. Empty for every component that has the source checked.
    pub affects: Vec<Affected>,
}

impl Finding {
    /// Stays the same when the mistake only moves to another line.
    pub fn identity(&self) -> String {
        format!("{}: {}", self.key, self.cause)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}
