//! What a check of a source's values found, whom that affects, and what must be true for it to do so.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::source::Source;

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

/// One component of a program that a finding affects, if all the premises are true.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affected {
    /// As in a profile.
    pub component: String,
    pub premises: Vec<Premise>,
}

/// A fact that the checked source alone does not show. Other sources go by their stock names here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Premise {
    Setting(Setting),
    /// The program is not older than this.
    Since(Version),
    /// That source has a value for one of these keys. Here and below, an empty value counts as none.
    Has(Source, Vec<String>),
    /// That source is absent, or lacks one of these keys.
    Lacks(Source, Vec<String>),
    /// The pod mounts that Secret, and it lacks this key. Manifests seldom show that, as a tool makes the Secret.
    Unissued(Source, String),
    /// The pod started without the mistake. For a state that is usual in a new install, and passes by itself.
    New,
}

/// Says that one key of the checked source decides a setting of the program, and nothing else in the pod spec does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    /// False if the source lacks the key. The premise is then that the program's default applies.
    pub is_set: bool,
    /// The environment variable that the program reads.
    pub variable: String,
    /// The flag that wins over the variable, without its dashes.
    pub flag: Option<String>,
}

/// Major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u32, pub u32);

impl Version {
    /// From an image's tag such as `v3.4.4`.
    pub fn of_tag(tag: &str) -> Option<Self> {
        let mut parts = tag.trim_start_matches('v').split(['.', '-']);
        Some(Self(parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
    }
}

impl Setting {
    /// Whether this word of a command line is the setting's flag, with or without `=value`.
    pub fn is_flag(&self, word: &str) -> bool {
        let name = word.strip_prefix("--").and_then(|rest| rest.split('=').next());
        name.is_some() && name == self.flag.as_deref()
    }
}
