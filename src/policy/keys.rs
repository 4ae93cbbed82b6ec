//! Key globs, and the grammar that `reroll/watch`, `reroll/ignore` and `reroll/yaml` share.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::model::source::{self, Source};

/// The most sources that one pod can watch.
pub const MAX_SOURCES: usize = 128;
const MAX_GLOB_LENGTH: usize = 253;
const MAX_GLOBS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Keys {
    /// Apart from the globs, so that thousands of names cost one look-up.
    names: BTreeSet<String>,
    globs: Vec<WildMatch>,
}

impl Keys {
    pub fn all() -> Self {
        Self::from_iter(["*"])
    }

    pub fn is_all(&self) -> bool {
        self.globs.iter().any(|glob| glob.pattern_chars() == ['*'])
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.globs.is_empty()
    }

    pub fn matches(&self, key: &str) -> bool {
        self.names.contains(key) || self.globs.iter().any(|glob| glob.matches(key))
    }

    /// Whether one of its globs may match a key that `pattern` matches. It goes by how the two begin.
    pub fn may_overlap(&self, pattern: &str) -> bool {
        let fixed_start = |glob: &str| glob.split(['*', '?']).next().unwrap_or_default().to_owned();
        let theirs = fixed_start(pattern);
        let mut ours = self.globs.iter().map(|glob| fixed_start(&glob.pattern()));
        ours.any(|ours| theirs.starts_with(&ours) || (ours.starts_with(&theirs) && theirs != pattern))
    }

    /// The name or the first glob that matches the key.
    pub fn pattern_for(&self, key: &str) -> Option<String> {
        let glob = || self.globs.iter().find(|glob| glob.matches(key)).map(WildMatch::pattern);
        self.names.get(key).cloned().or_else(glob)
    }

    pub fn patterns(&self) -> impl Iterator<Item = String> {
        self.globs.iter().map(WildMatch::pattern).chain(self.names.iter().cloned())
    }
}

impl<S: AsRef<str>> Extend<S> for Keys {
    fn extend<I: IntoIterator<Item = S>>(&mut self, patterns: I) {
        for pattern in patterns {
            let pattern = pattern.as_ref();
            if !pattern.contains(['*', '?']) {
                self.names.insert(pattern.to_owned());
            } else if !self.globs.contains(&WildMatch::new(pattern)) {
                self.globs.push(WildMatch::new(pattern));
            }
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Keys {
    fn from_iter<I: IntoIterator<Item = S>>(patterns: I) -> Self {
        let mut keys = Self::default();
        keys.extend(patterns);
        keys
    }
}

impl From<Vec<String>> for Keys {
    fn from(patterns: Vec<String>) -> Self {
        Self::from_iter(patterns)
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_all() { f.write_str("*") } else { f.write_str(&self.patterns().collect::<Vec<_>>().join(", ")) }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error(transparent)]
    Source(#[from] source::ParseError),
    #[error("the entry {0:?} needs one source before its colon and at least one key after it")]
    Entry(String),
    #[error(
        "{0:?} cannot match a key; keys hold only letters, digits, '-', '_' and '.', and globs add '*' and '?'. Entries end at a newline or ';'"
    )]
    Glob(String),
    #[error("it names more than {MAX_SOURCES} sources")]
    TooManySources,
    #[error("it has more than {MAX_GLOBS} globs with a wildcard")]
    TooManyGlobs,
}

pub type Entries = BTreeMap<Source, Keys>;

pub fn parse(text: &str) -> Result<Entries, ParseError> {
    let mut entries = Entries::new();
    let mut wildcards = 0;
    let uncommented = text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
    for entry in uncommented.flat_map(|line| line.split(';')) {
        let (sources, globs): (Vec<&str>, Vec<&str>) = match entry.split_once(':') {
            Some((sources, globs)) => (words(sources).collect(), words(globs).collect()),
            None => (words(entry).collect(), vec!["*"]),
        };
        if entry.contains(':') {
            if sources.len() != 1 || globs.is_empty() {
                return Err(ParseError::Entry(entry.trim().to_owned()));
            }
            wildcards += globs.iter().filter(|glob| glob.contains(['*', '?'])).count();
        }
        if wildcards > MAX_GLOBS {
            return Err(ParseError::TooManyGlobs);
        }
        for source in sources {
            let source: Source = source.parse()?;
            if let Some(glob) = globs.iter().find(|glob| !is_glob(glob, &source)) {
                return Err(ParseError::Glob((*glob).to_owned()));
            }
            entries.entry(source).or_default().extend(&globs);
            if entries.len() > MAX_SOURCES {
                return Err(ParseError::TooManySources);
            }
        }
    }
    Ok(entries)
}

/// Leaves out the namespace where it is the workload's `own`, so that each source has one name.
pub fn seen_from(own: Option<&str>, entries: Entries) -> Entries {
    let mut named = Entries::new();
    for (source, keys) in entries {
        named.entry(source.seen_from(own)).or_default().extend(keys.patterns());
    }
    named
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}

fn is_glob(glob: &str, source: &Source) -> bool {
    // The keys of a path are file names, which may hold nearly anything.
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.*?".contains(c) || (source.is_path() && c != ':');
    glob.len() <= MAX_GLOB_LENGTH && glob.chars().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        parse(text).unwrap().iter().map(|(source, keys)| format!("{source}: {keys}")).collect()
    }

    #[test]
    fn entries_name_sources_and_keys() {
        let text = "argocd-cm: resource.*, timeout\r\n Secret/s: a b # why\n flags, CM/more;/etc//certs/\n";
        let expected = [
            "configmap/argocd-cm: resource.*, timeout",
            "configmap/flags: *",
            "configmap/more: *",
            "secret/s: a, b",
            "/etc/certs: *",
        ];
        assert_eq!(read(text), expected);
    }

    #[test]
    fn a_source_named_twice_gets_both_sets_of_keys() {
        assert_eq!(read("a: x; cm/a: y"), ["configmap/a: x, y"]);
    }

    #[test]
    fn mistakes_are_refused_by_name() {
        assert_eq!(parse("a:"), Err(ParseError::Entry("a:".into())));
        assert_eq!(parse("a, b: x"), Err(ParseError::Entry("a, b: x".into())));
        // Two entries that a folded YAML scalar joined into one line.
        assert_eq!(parse("a: x b: y"), Err(ParseError::Glob("b:".into())));
        assert_eq!(parse("secert/a"), Err(source::ParseError::Kind("secert".into()).into()));
        assert_eq!(parse("a&watch=1"), Err(source::ParseError::Name("a&watch=1".into()).into()));
        assert_eq!(parse("/a/../b"), Err(source::ParseError::Path("/a/../b".into()).into()));
    }

    #[test]
    fn limits_are_enforced() {
        let numbered = |count: usize, end: &str| (0..count).map(|n| format!("c{n}{end}")).collect::<Vec<_>>().join(",");
        assert_eq!(parse(&numbered(MAX_SOURCES, "")).unwrap().len(), MAX_SOURCES);
        assert_eq!(parse(&numbered(MAX_SOURCES + 1, "")), Err(ParseError::TooManySources));
        assert_eq!(parse(&format!("a: {}", numbered(MAX_GLOBS + 1, "*"))), Err(ParseError::TooManyGlobs));
    }
}
