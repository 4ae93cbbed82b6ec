//! SHA-256 digests, plain and keyed.

use std::{fmt, io};

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest([u8; 32]);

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

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        if output.is_human_readable() { hex::serialize(self.0, output) } else { self.0.serialize(output) }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() { hex::deserialize(input) } else { Deserialize::deserialize(input) }.map(Self)
    }
}

impl From<[u8; 32]> for Digest {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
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
