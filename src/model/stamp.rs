//! The two annotations that a rollout puts on the pod template: `reroll/checksum` and `reroll/last-change`.

use serde::{Deserialize, Serialize};

use super::{
    clock::Time,
    digest::{Digest, Hasher},
    meta::Annotations,
    source::{Source, SourceKind},
};

/// The annotation on the pod template that holds a [`LastChange`].
pub const LAST_CHANGE: &str = "reroll/last-change";

/// `kubectl rollout restart` sets this to the time.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
/// `reroll restart --force` sets this to the same time, so that the restart gets a config that fails validation.
pub const FORCED: &str = "reroll/forced";

/// When reroll last rolled a workload, and for which keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastChange {
    /// With fractions of a second, so that every rollout changes the template, even to a checksum that it has.
    pub time: Time,
    /// `SOURCE:KEY`, or `SOURCE` alone if the pod was unsure what it started with.
    #[serde(default)]
    pub keys: Vec<String>,
    /// How many rollouts came in quick succession, this one included.
    #[serde(default)]
    pub streak: u32,
    /// The field managers that wrote the keys, as far as the API server shows them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managers: Vec<String>,
    /// How the checksums of the rollouts just before it begin, newest first. They show a value that keeps coming back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<String>,
    /// The changed sources that had been immutable. The kubelet may give a new pod their old content.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cached: Vec<Source>,
    /// `None` if no pod is known to have worked with this template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Base>,
}

/// The last revision that worked. While the template is still this one, only the config can have broken its pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The revision label of its pods.
    pub revision: String,
    /// The digest of the template, without reroll's annotations.
    pub template: Digest,
}

impl LastChange {
    /// A list of keys that was cut ends with a count, and may have been for any source.
    pub fn may_be_for(&self, source: &Source) -> bool {
        let source = source.to_string();
        self.keys.iter().any(|key| key.split(':').next() == Some(&source) || key.ends_with(" more"))
    }

    pub fn of(annotations: &Annotations) -> Option<Self> {
        serde_json::from_str(annotations.get(LAST_CHANGE)?).ok()
    }
}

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
            SourceKind::Path | SourceKind::SecretProviderClass => &mut hasher,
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
