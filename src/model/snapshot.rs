//! Digests of keys, and the checksum over them. Values are dropped once digested.

use std::{collections::BTreeMap, fmt, io};

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{
    model::source::{Source, SourceKind},
    yaml,
};

/// Checksums of another version say nothing about this one's, so they count as missing.
pub const CHECKSUM_PREFIX: &str = "v1:";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Hasher::default().add(bytes).finish()
    }

    /// An HMAC of this digest: without `key`, nobody can test a guess against it.
    pub fn keyed(self, key: &str) -> Self {
        // HMAC takes keys of any length, so the default is never used.
        Hmac::<Sha256>::new_from_slice(key.as_bytes())
            .map(|mac| Self(mac.chain_update(self.0).finalize().into_bytes().into()))
            .unwrap_or_default()
    }

    /// Evenly spread over `0.0..1.0`.
    pub fn fraction(self) -> f64 {
        f64::from(u16::from_be_bytes([self.0[0], self.0[1]])) / 65536.0
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// SHA-256 over length-prefixed parts, so that text cannot move from one part to the next unnoticed.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        let part = part.as_ref();
        self.begin(part.len() as u64).more(part)
    }

    /// Opens a part of `length` bytes, which then arrive through [`Self::more`].
    pub fn begin(&mut self, length: u64) -> &mut Self {
        self.more(&length.to_be_bytes())
    }

    pub fn more(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.update(bytes);
        self
    }

    pub fn finish(&mut self) -> Digest {
        Digest(self.0.finalize_reset().into())
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.more(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What is kept of one value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub bytes: Digest,
    /// Taken only of keys that are compared as YAML, and only if they parse.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meaning: Option<Digest>,
}

impl Entry {
    pub fn of(value: &[u8], as_yaml: bool) -> Self {
        let meaning = if as_yaml { yaml::meaning(value).map(Digest) } else { None };
        Self { bytes: Digest::of(value), meaning }
    }

    /// Unlike the entry of any value.
    pub fn unknown() -> Self {
        Self { bytes: Digest::default(), meaning: None }
    }

    /// Whether two states of a key, each perhaps absent, are the same to a program.
    pub fn same(a: Option<&Self>, b: Option<&Self>, as_yaml: bool) -> bool {
        match (a, b) {
            (Some(a), Some(b)) => a.bytes == b.bytes || (as_yaml && a.meaning.is_some() && a.meaning == b.meaning),
            (a, b) => a.is_none() && b.is_none(),
        }
    }
}

/// The keys of a source, or the files of a volume. An absent source has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot(pub BTreeMap<String, Entry>);

impl Snapshot {
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.0.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The form that may be stored: it holds no plain hash.
    pub fn keyed(&self, key: &str) -> Self {
        let keyed =
            |entry: &Entry| Entry { bytes: entry.bytes.keyed(key), meaning: entry.meaning.map(|m| m.keyed(key)) };
        Self(self.0.iter().map(|(name, entry)| (name.clone(), keyed(entry))).collect())
    }

    pub fn same_bytes(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| a.0 == b.0 && a.1.bytes == b.1.bytes)
    }

    /// One digest of the keys that `relevant` picks.
    pub fn digest(&self, relevant: impl Fn(&str) -> bool) -> Digest {
        let mut hasher = Hasher::default();
        for (key, entry) in self.0.iter().filter(|(key, _)| relevant(key)) {
            hasher.add(key).add(entry.meaning.unwrap_or(entry.bytes));
        }
        hasher.finish()
    }
}

/// The value of `reroll/checksum`, from each source's UID and the digest of its relevant keys, in the order of sources.
pub fn checksum<'a>(shares: impl IntoIterator<Item = (&'a Source, &'a str, Digest)>) -> String {
    let mut hasher = Hasher::default();
    for (source, uid, digest) in shares {
        hasher.add(source.to_string());
        match source.kind {
            SourceKind::ConfigMap => hasher.add(digest),
            SourceKind::Secret => hasher.add(digest.keyed(uid)),
            // Replicas share no secret to key a path's digest with, so it stays out.
            SourceKind::Path => &mut hasher,
        };
    }
    format!("{CHECKSUM_PREFIX}{}", hasher.finish())
}

#[cfg(test)]
impl Snapshot {
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        Self(pairs.iter().map(|(key, value)| ((*key).to_owned(), Entry::of(value.as_bytes(), false))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(source: &str, uid: &str, pairs: &[(&str, &str)]) -> String {
        checksum([(&source.parse().unwrap(), uid, Snapshot::of(pairs).digest(|_| true))])
    }

    #[test]
    fn text_that_moves_between_keys_is_a_change() {
        assert_ne!(sum("c", "", &[("a", "1;b=2")]), sum("c", "", &[("a", "1"), ("b", "2")]));
        assert_ne!(sum("c", "", &[("ab", "c")]), sum("c", "", &[("a", "bc")]));
        assert_ne!(sum("c", "", &[]), sum("c", "", &[("a", "")]));
    }

    #[test]
    fn only_a_secrets_share_depends_on_its_uid() {
        assert_eq!(sum("c", "1", &[("a", "1")]), sum("c", "2", &[("a", "1")]));
        assert_ne!(sum("secret/s", "1", &[("a", "1")]), sum("secret/s", "2", &[("a", "1")]));
    }

    #[test]
    fn the_contents_of_a_path_stay_out_of_the_checksum() {
        assert_eq!(sum("/certs", "", &[("a", "1")]), sum("/certs", "", &[("a", "2")]));
    }

    /// Released checksums sit on workloads. The figures come from Python's hashlib and hmac.
    #[test]
    fn the_checksum_format_is_fixed() {
        assert_eq!(sum("c", "u", &[("a", "1")]), "v1:fcc49415419bd37c0c1ed03d36cc1a385d43203b9b8dee15679b44b0b9a3c41b");
        assert_eq!(
            sum("secret/s", "u", &[("a", "1")]),
            "v1:9d12ba14b88bcd4c9f51671ab076eb001802929831e7f1b1e859f7c2d775249a"
        );
    }
}
