//! The value of `reroll/checksum`.

use super::{
    digest::{Digest, Hasher},
    source::{Source, SourceKind},
};

/// The annotation on the pod template that holds the checksum.
pub const CHECKSUM: &str = "reroll/checksum";

/// Checksums of another version say nothing about this one's, so they count as missing.
pub const CHECKSUM_PREFIX: &str = "v1:";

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
mod tests {
    use super::*;
    use crate::model::snapshot::Snapshot;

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
